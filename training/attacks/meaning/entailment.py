"""A model of natural language inference, which says whether one text follows from another."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from mc2f.common.errors import UserError
from mc2f.common.progress import say
from mc2f.models.classifier.hub import loading
from mc2f.models.text.rows import length_batches, pad

_BATCH_TOKENS = {"cpu": 512, "cuda": 8192}
_MOST_TOKENS = 128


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
        # Without these instructions, torch's product of integers is slower than that of floats.
        if self._device == "cpu" and torch.cpu.get_capabilities().get("avx512_vnni"):
            for parent in list(model.base_model.modules()):
                for name, child in list(parent.named_children()):
                    if type(child) is nn.Linear:
                        setattr(parent, name, IntegerLinear(child))
        return tokenizer, model.to(self._device).eval()


class IntegerLinear(nn.Module):
    """A linear `layer` in int8. Each token has its own scale, so that no text's answer depends on its batch."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.weight, scales = _levels(layer.weight.detach())
        self.scales = scales[:, 0]
        self.bias = torch.zeros(layer.out_features) if layer.bias is None else layer.bias.detach().clone()

    def forward(self, inputs: Tensor) -> Tensor:
        levels, steps = _levels(inputs.flatten(end_dim=-2))
        sums = torch._int_mm(levels, self.weight.T).float().mul_(steps)
        return torch.addcmul(self.bias, sums, self.scales).view(*inputs.shape[:-1], -1)


def _levels(rows: Tensor) -> tuple[Tensor, Tensor]:
    steps = rows.abs().amax(dim=1, keepdim=True).clamp(min=1e-9) / 127
    return (rows / steps).round_().to(torch.int8), steps
