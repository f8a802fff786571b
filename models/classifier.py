"""A text classifier as two parts: an encoder that gives named pooled features, and a head that reads them."""

from hashlib import sha256
from typing import Literal

from torch import Tensor, nn

from mc2f.models.head import Head

Pooling = Literal["first", "mean"]
Features = dict[str, Tensor]

POOLED = "pooled"
FEATURES = (POOLED,)


class Encoder(nn.Module):
    """A Hugging Face transformer whose last layer is pooled: (rows, tokens) -> named (rows, hidden) features."""

    def __init__(self, backbone: nn.Module, pooling: Pooling) -> None:
        super().__init__()
        self.backbone = backbone
        self.pooling = pooling

    def forward(self, ids: Tensor, mask: Tensor) -> Features:
        states = self.backbone(input_ids=ids, attention_mask=mask).last_hidden_state
        if self.pooling == "first":
            return {POOLED: states[:, 0]}
        weights = mask.unsqueeze(-1).to(states.dtype)
        return {POOLED: (states * weights).sum(dim=1) / weights.sum(dim=1)}


class Classifier(nn.Module):
    def __init__(self, encoder: Encoder, head: Head) -> None:
        super().__init__()
        self.encoder = encoder
        self.head = head

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        logits: Tensor = self.head(self.encoder(ids, mask)[POOLED])
        return logits

    def fingerprint(self) -> str:
        """A hash of the weights' values alone, so that it survives a library renaming or reordering them."""
        digests = sorted(
            sha256(weight.detach().cpu().contiguous().numpy().data).digest() for weight in self.parameters()
        )
        return sha256(b"".join(digests)).hexdigest()
