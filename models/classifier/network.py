"""A text classifier as two parts: an encoder that gives named pooled features, and a head that reads them."""

from hashlib import sha256
from typing import Any, Literal, cast

from torch import Tensor, nn

from mc2f.models.classifier.head import Head

Pooling = Literal["first", "mean"]
Features = dict[str, Tensor]

POOLED = "pooled"  # the last layer, as the head reads it
MIDDLE = "middle"  # the mean of an earlier layer, which still shows the wording
FEATURES = (POOLED, MIDDLE)


def middle_depth(layers: int) -> int:
    return layers // 2


class Encoder(nn.Module):
    """A Hugging Face transformer whose layers are pooled: (rows, tokens) -> named (rows, hidden) features."""

    def __init__(self, backbone: nn.Module, pooling: Pooling) -> None:
        super().__init__()
        self.backbone = backbone
        self.pooling = pooling

    @property
    def most_tokens(self) -> int:
        backbone: Any = self.backbone
        # RoBERTa's kin number their positions from just after the padding id.
        return int(backbone.config.max_position_embeddings - getattr(backbone.embeddings, "padding_idx", -1) - 1)

    def forward(self, ids: Tensor, mask: Tensor) -> Features:
        output = self.backbone(input_ids=ids, attention_mask=mask, output_hidden_states=True)
        last, middle = output.last_hidden_state, output.hidden_states[middle_depth(len(output.hidden_states) - 1)]
        return {POOLED: last[:, 0] if self.pooling == "first" else _mean(last, mask), MIDDLE: _mean(middle, mask)}


def _mean(states: Tensor, mask: Tensor) -> Tensor:
    weights = mask.unsqueeze(-1).float()
    return (states * weights).sum(dim=1) / weights.sum(dim=1)


class Classifier(nn.Module):
    def __init__(self, encoder: Encoder, head: Head) -> None:
        super().__init__()
        self.encoder = encoder
        self.head = head

    @property
    def word_embeddings(self) -> nn.Embedding:
        return cast(nn.Embedding, cast(Any, self.encoder.backbone).get_input_embeddings())

    def forward(self, ids: Tensor, mask: Tensor, shift: Tensor | None = None) -> Tensor:
        logits: Tensor = self.head(self.features(ids, mask, shift))
        return logits

    def features(self, ids: Tensor, mask: Tensor, shift: Tensor | None = None) -> Tensor:
        """What the head reads. `shift` is added to the word embeddings: (rows, tokens, width)."""
        with self.word_embeddings.register_forward_hook(lambda _, __, words: None if shift is None else words + shift):
            pooled: Tensor = self.encoder(ids, mask)[POOLED]
        return pooled

    def fingerprint(self) -> str:
        """A hash of the weights' values alone, so that it survives a library renaming or reordering them."""
        return sha256(b"".join(sorted(map(weight_hash, self.parameters())))).hexdigest()


def weight_hash(weight: Tensor) -> bytes:
    return sha256(weight.detach().cpu().contiguous().numpy().data).digest()
