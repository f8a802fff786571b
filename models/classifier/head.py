"""The classification head: from pooled features to logits."""

from collections.abc import Callable
from pathlib import Path
from typing import Self

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "gelu": nn.functional.gelu,
    "relu": torch.relu,
    "tanh": torch.tanh,
}


class Head(nn.Module):
    """Linear layers with an activation between them. Kept apart from the encoder, it can read purified features."""

    def __init__(self, *layers: nn.Linear, activation: str = "tanh") -> None:
        super().__init__()
        self.layers = nn.ModuleList(layers)
        self.activation = activation

    def forward(self, features: Tensor) -> Tensor:
        *hidden, output = self.layers
        for layer in hidden:
            features = ACTIVATIONS[self.activation](layer(features))
        logits: Tensor = output(features)
        return logits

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
        head.load_state_dict(weights)
        return head
