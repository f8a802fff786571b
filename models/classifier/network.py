"""A text classifier as two parts: an encoder that gives named features, and a head that reads them. In torch."""

from collections.abc import Sequence
from copy import deepcopy
from hashlib import sha256
from pathlib import Path
from typing import Any, Self, cast

import torch
from safetensors.torch import save_file
from torch import Tensor, nn

from mc2f.common.arrays import Named, to_numpy, within
from mc2f.models.classifier.families import Anatomy, anatomy_of, defaults_to_int8, most_tokens
from mc2f.models.classifier.head import FEATURES, MIDDLE, PATCHES, POOLED, Features, Head, Pooling
from mc2f.models.classifier.moves import Moves
from mc2f.models.classifier.rows import Row, pad
from mc2f.models.classifier.task import SingleLabel, Task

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
    def defaults_to_int8(self) -> bool:
        return defaults_to_int8(self.backbone)

    @property
    def layers(self) -> int:
        return int(getattr(self.backbone.config, "num_hidden_layers", 1))

    @property
    def stop(self) -> int:
        """The depth at which a row can pause: after about a quarter of the layers. It is 0 if none can.

        It never lies past the middle feature's layer, so a paused row's states are all that is needed to go on.
        """
        return 0 if self.anatomy is None else (self.layers + 2) // 4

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


class TrainableHead(nn.Module):
    """Holds the weights of a `Head` for torch. Nothing trains its `patches`, but the fingerprint has to cover them."""

    def __init__(self, *layers: nn.Linear, activation: str = "tanh") -> None:
        super().__init__()
        self.layers, self.patches = nn.ModuleList(layers), nn.ParameterDict()
        self.activation = activation

    @classmethod
    def of(cls, head: Head) -> Self:
        """A copy of the `head`, in float32."""
        weights = {name: torch.tensor(value, dtype=torch.float32) for name, value in head.weights.items()}
        shapes = {name: weights[f"{name}.weight"].shape for name in head.layers}
        layers = [nn.Linear(inputs, outputs, f"{name}.bias" in weights) for name, (outputs, inputs) in shapes.items()]
        copy = cls(*layers, activation=head.activation)
        copy.add_patches(weights)
        copy.load_state_dict(weights)
        return copy

    def add_patches(self, weights: Named) -> None:
        """Take on any patches among a head's or a bundle's stored `weights`."""
        for name, value in within(weights, PATCHES).items():
            self.patches[name] = nn.Parameter(value.contiguous(), requires_grad=False)

    def forward(self, features: Tensor) -> Tensor:
        logits: Tensor = Head(self.state_dict(keep_vars=True), self.activation)(features)
        return logits

    def frozen(self) -> Head:
        """A copy in NumPy and float64."""
        return Head({name: to_numpy(value) for name, value in self.state_dict().items()}, self.activation)

    def save(self, path: Path) -> None:
        save_file(self.state_dict(), path, metadata={"activation": self.activation})


class Classifier(nn.Module):
    def __init__(self, encoder: Encoder, head: TrainableHead, task: Task | None = None) -> None:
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

    @torch.no_grad()
    def exact_features(self, rows: Sequence[Row]) -> Features:
        """The features of the `rows` in NumPy, from transformers' own code and a pass for each row."""
        device = self.word_embeddings.weight.device
        alone = [self.eval().encoder(*(tensor.to(device) for tensor in pad([row]))) for row in rows]
        return {name: torch.cat([features[name] for features in alone]).cpu().numpy() for name in FEATURES}

    def with_moves(self, moves: Moves) -> Self:
        """A classifier with one more token for the destination of each of the `moves`. It shares all other weights."""
        own, shared = self.word_embeddings.weight, {id(weight): weight for weight in self.parameters()}
        embeddings = destinations(moves, own)
        extended = deepcopy(self, shared | {id(own): nn.Parameter(torch.cat([own.detach(), embeddings]))})
        extended.word_embeddings.num_embeddings += len(embeddings)
        return extended

    def fingerprint(self) -> str:
        """A hash of the weights' values alone, so that it survives a library renaming or reordering them."""
        return sha256(b"".join(sorted(map(weight_hash, self.parameters())))).hexdigest()


def destinations(moves: Moves, embeddings: Tensor) -> Tensor:
    """The embedding of each token of the `moves`, made of a classifier's own `embeddings`."""
    tokens, starts, weights = map(torch.tensor, (moves.tokens, moves.starts, moves.weights))
    table = embeddings.detach().cpu().float()
    sums = nn.functional.embedding_bag(tokens, table, starts, mode="sum", per_sample_weights=weights.float())
    return sums.to(embeddings)


def weight_hash(weight: Tensor) -> bytes:
    return sha256(weight.detach().cpu().contiguous().numpy().data).digest()
