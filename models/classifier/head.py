"""The classification head: from pooled features to logits."""

from collections.abc import Callable
from pathlib import Path
from typing import Self

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from mc2f.models.classifier.patches import Patches

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "gelu": nn.functional.gelu,
    "relu": torch.relu,
    "tanh": torch.tanh,
}


class Head(nn.Module):
    """Linear layers with an activation between them. Kept apart from the encoder, it can read purified features.

    Only a head that has been corrected has `patches`.
    """

    def __init__(self, *layers: nn.Linear, activation: str = "tanh") -> None:
        super().__init__()
        self.layers = nn.ModuleList(layers)
        self.activation = activation
        self.patches: Patches | None = None

    def forward(self, features: Tensor) -> Tensor:
        *hidden, output = self.layers
        states = features
        for layer in hidden:
            states = ACTIVATIONS[self.activation](layer(states))
        logits: Tensor = output(states)
        return logits if self.patches is None else logits + self.patches(features)

    def save(self, path: Path) -> None:
        save_file(self.state_dict(), path, metadata={"activation": self.activation})

    @classmethod
    def load(cls, path: Path) -> Self:
        with safe_open(path, "pt") as file:
            activation = file.metadata()["activation"]
        weights = load_file(path)
        layers = []
        for index in range(sum(name.endswith(".weight") for name in weights)):
            outputs, inputs = weights[f"layers.{index}.weight"].shape
            layers.append(nn.Linear(inputs, outputs, bias=f"layers.{index}.bias" in weights))
        head = cls(*layers, activation=activation)
        if patches := {name.removeprefix("patches."): weights[name] for name in weights if name.startswith("patches.")}:
            head.patches = Patches(**patches)
        head.load_state_dict(weights)
        return head
