"""A model of natural language inference, which says whether one text follows from another."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from mc2f.common.errors import UserError
from mc2f.common.progress import say
from mc2f.models.classifier.hub import loading
from mc2f.models.classifier.rows import length_batches, pad

_BATCH_TOKENS = {"cpu": 512, "cuda": 8192}
_MOST_TOKENS = 128
_ZERO = 128  # of an unsigned byte


class Entailment:
    """The Hugging Face model `source` on a `device`. Its weights are loaded when they are first needed."""

    def __init__(self, source: str, device: str) -> None:
        from transformers import AutoConfig

        self.source, self._device = source, str(device)
        with loading(source):
            names = AutoConfig.from_pretrained(source, trust_remote_code=False).id2label
        places = [place for place, name in names.items() if str(name).lower().startswith("entail")]
        if len(places) != 1:
            raise UserError(f"the judge {source!r} has no label 'entailment'; name a model that was trained on MNLI")
        self._entails = int(places[0])

    @torch.no_grad()
    def __call__(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        """For each of the `pairs`, the probability that its second text follows from its first."""
        if not pairs:
            return []
        tokenizer, model = self._model
        cut = {"truncation": True, "max_length": min(_MOST_TOKENS, tokenizer.model_max_length)}
        encoded = tokenizer(*map(list, zip(*pairs, strict=True)), split_special_tokens=True, **cut)
        found: dict[int, float] = {}
        for batch in length_batches(encoded["input_ids"], _BATCH_TOKENS[self._device]):
            inputs = {name: pad([tuple(rows[index]) for index in batch])[0] for name, rows in encoded.items()}
            inputs["input_ids"].masked_fill_(inputs["attention_mask"] == 0, tokenizer.pad_token_id)
            logits = model(**{name: values.to(self._device) for name, values in inputs.items()}).logits
            found.update(zip(batch, logits.softmax(dim=1)[:, self._entails].tolist(), strict=True))
        return [found[index] for index in range(len(pairs))]

    @cached_property
    def _model(self) -> tuple[Any, Any]:
        from transformers import AutoModelForSequenceClassification, AutoTokenizer

        say(f"Loading the judge of meaning, {self.source}.")
        with loading(self.source):
            options: dict[str, Any] = {"trust_remote_code": False}
            model = AutoModelForSequenceClassification.from_pretrained(self.source, dtype=torch.float32, **options)
            tokenizer = AutoTokenizer.from_pretrained(self.source, **options)
        model.config.use_cache = False
        if self._device == "cpu" and torch.backends.mkldnn.is_available() and torch.cpu.get_capabilities().get("avx2"):
            for parent in list(model.base_model.modules()):
                for name, child in list(parent.named_children()):
                    if type(child) is nn.Linear:
                        setattr(parent, name, IntegerLinear(child))
        return tokenizer, model.to(self._device).eval()


class IntegerLinear(nn.Module):
    """A linear `layer` in int8. Each token has its own scale, so that no text's answer depends on its batch.

    Weights have 7 bits: without VNNI, a CPU adds each two products in 16 bits, which 8-bit weights would overflow.
    """

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        weight = layer.weight.detach()
        steps = _steps(weight, 63)
        packed = torch.ops.onednn.qlinear_prepack((weight / steps).round_().to(torch.int8), None)
        self._weight = packed, steps[:, 0], torch.zeros(layer.out_features, dtype=torch.long)
        self._bias = torch.zeros(layer.out_features) if layer.bias is None else layer.bias.detach().clone()

    def forward(self, inputs: Tensor) -> Tensor:
        tokens = inputs.flatten(end_dim=-2)
        steps = _steps(tokens, 127)
        levels = (tokens / steps).add_(_ZERO + 0.5).to(torch.uint8)  # the cast rounds down
        # The inputs with their scale and zero, the weight, no bias, a plain float32 result, and no activation.
        sums = torch.ops.onednn.qlinear_pointwise(
            levels, 1.0, _ZERO, *self._weight, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return torch.addcmul(self._bias, sums, steps).view(*inputs.shape[:-1], -1)


def _steps(rows: Tensor, levels: int) -> Tensor:
    return rows.abs().amax(dim=1, keepdim=True).clamp_(min=1e-9) / levels
