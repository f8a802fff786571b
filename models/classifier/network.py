"""A text classifier as two parts: an encoder that gives named features, and a head that reads them."""

from collections.abc import Sequence
from copy import deepcopy
from hashlib import sha256
from typing import Any, Literal, Self, cast

import torch
from torch import Tensor, nn

from mc2f.models.classifier.families import Anatomy, anatomy_of, most_tokens
from mc2f.models.classifier.head import Head
from mc2f.models.classifier.task import SingleLabel, Task

# The first token's state, the mean of all, or whatever the model's own classifier does.
Pooling = Literal["first", "mean", "model"]
Features = dict[str, Tensor]

POOLED = "pooled"  # the last layer, as the head reads it
MIDDLE = "middle"  # the mean of an earlier layer, which still shows the wording
FEATURES = (POOLED, MIDDLE)

LONGEST_WINDOW = 512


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
        return most_tokens(self.backbone) or LONGEST_WINDOW

    @property
    def ignores_padding(self) -> bool:
        """Whether rows of different lengths may share a pass."""
        return True

    @property
    def anatomy(self) -> Anatomy | None:
        """Its parts, if it is built like BERT. Runtimes can then run it a few layers at a time, and in int8."""
        return None if self.pooling == "model" else anatomy_of(self.backbone)

    @property
    def layers(self) -> int:
        return int(getattr(self.backbone.config, "num_hidden_layers", 1))

    @property
    def stops(self) -> tuple[int, ...]:
        """The depths at which a row can pause: after one layer, and after about a quarter of them.

        None lies past the middle feature's layer, so a paused row's states are all that is needed to go on.
        """
        if self.layers < 2 or self.anatomy is None:
            return ()
        return tuple(sorted({1, (self.layers + 2) // 4}))

    def forward(self, ids: Tensor, mask: Tensor) -> Features:
        output = self.backbone(input_ids=ids, attention_mask=mask, output_hidden_states=True)
        last = output.last_hidden_state
        pooled = last[:, 0] if self.pooling == "first" else masked_mean(last, mask)
        return {POOLED: pooled, MIDDLE: _middle(output.hidden_states, mask)}


class WholeEncoder(Encoder):
    """A sequence classifier of any family, less its last linear layer. What it gives as logits are the features.

    Two things that `pretrained` finds out about the model are kept in its config, and so are saved with it:
    `mc2f_token_types`, the types of a row's first, inner and last tokens, and `mc2f_ignores_padding`.
    """

    def __init__(self, model: nn.Module) -> None:
        super().__init__(model, "model")
        self.config: Any = model.config

    @property
    def ignores_padding(self) -> bool:
        return bool(getattr(self.config, "mc2f_ignores_padding", True))

    def forward(self, ids: Tensor, mask: Tensor) -> Features:
        inputs = {"input_ids": ids.masked_fill(mask == 0, self.config.pad_token_id), "attention_mask": mask}
        if types := getattr(self.config, "mc2f_token_types", None):
            place, (first, inner, last) = mask.cumsum(dim=1), types
            others = torch.where(place == place[:, -1:], last, inner)
            inputs["token_type_ids"] = torch.where(place == 1, first, others)
        output = self.backbone(**inputs, output_hidden_states=True)
        states = output.encoder_hidden_states if self.config.is_encoder_decoder else output.hidden_states
        return {POOLED: output.logits, MIDDLE: _middle(states, mask)}


def _middle(states: Sequence[Tensor], mask: Tensor) -> Tensor:
    whole = [state for state in states if state.shape[1] == mask.shape[1]]  # some models shorten the row on the way
    return masked_mean(whole[middle_depth(len(whole) - 1)], mask)


def masked_mean(states: Tensor, mask: Tensor) -> Tensor:
    """The mean of each row's token `states`, less those where the `mask` is 0."""
    weights = mask.unsqueeze(-1).float()
    return (states * weights).sum(dim=1) / weights.sum(dim=1)


class Classifier(nn.Module):
    def __init__(self, encoder: Encoder, head: Head, task: Task | None = None) -> None:
        super().__init__()
        self.encoder = encoder
        self.head = head
        self.task = task or SingleLabel()

    @property
    def word_embeddings(self) -> nn.Embedding:
        backbone: Any = self.encoder.backbone
        reading_part = backbone.get_encoder() if backbone.config.is_encoder_decoder else backbone
        return cast(nn.Embedding, reading_part.get_input_embeddings())

    def forward(self, ids: Tensor, mask: Tensor, shift: Tensor | None = None) -> Tensor:
        logits: Tensor = self.head(self.features(ids, mask, shift))
        return logits

    def features(self, ids: Tensor, mask: Tensor, shift: Tensor | None = None) -> Tensor:
        """What the head reads of padded token `ids` with their `mask`. `shift` is added to the word embeddings."""
        with self.word_embeddings.register_forward_hook(lambda _, __, words: None if shift is None else words + shift):
            pooled: Tensor = self.encoder(ids, mask)[POOLED]
        return pooled

    def with_tokens(self, embeddings: Tensor) -> Self:
        """A classifier with further tokens, which have these `embeddings`. It shares all its other weights."""
        own, shared = self.word_embeddings.weight, {id(weight): weight for weight in self.parameters()}
        extended = deepcopy(self, shared | {id(own): nn.Parameter(torch.cat([own.detach(), embeddings]))})
        extended.word_embeddings.num_embeddings += len(embeddings)
        return extended

    def fingerprint(self) -> str:
        """A hash of the weights' values alone, so that it survives a library renaming or reordering them."""
        return sha256(b"".join(sorted(map(weight_hash, self.parameters())))).hexdigest()


def weight_hash(weight: Tensor) -> bytes:
    return sha256(weight.detach().cpu().contiguous().numpy().data).digest()
