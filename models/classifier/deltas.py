"""Hardened weights stored as 4-bit changes to their base model, in an eighth of the space."""

from collections import Counter
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from mc2f.models.classifier.network import weight_hash

Deltas = dict[str, Tensor]

_GROUP = 64  # weights that share a scale
_LEVELS = 7


@torch.no_grad()
def deltas_between(base: nn.Module, trained: nn.Module) -> Deltas:
    deltas = {}
    for (key, old), new in zip(_keyed(base), trained.parameters(), strict=True):
        change = nn.functional.pad((new.cpu() - old).flatten(), (0, -old.numel() % _GROUP)).view(-1, _GROUP)
        scales = (change.abs().amax(dim=1, keepdim=True) / _LEVELS).bfloat16()
        levels = ((change / scales).nan_to_num().round().clamp(-_LEVELS, _LEVELS) + _LEVELS).byte()
        deltas[f"{key}.levels"] = levels[:, ::2] | levels[:, 1::2] << 4
        deltas[f"{key}.scales"] = scales
    return deltas


@torch.no_grad()
def apply_deltas(base: nn.Module, deltas: Deltas) -> None:
    """Add the `deltas` to `base` in place. Each product is exact in float32, so every machine gets the same weights."""
    for key, weight in list(_keyed(base)):
        if (pairs := deltas.get(f"{key}.levels")) is not None:
            levels = torch.stack([pairs & 15, pairs >> 4], dim=-1).flatten(1).float() - _LEVELS
            weight += (levels * deltas[f"{key}.scales"].float()).flatten()[: weight.numel()].view_as(weight)


def _keyed(model: nn.Module) -> Iterator[tuple[str, Tensor]]:
    """Each weight with a key made from its values, since a library may change its name."""
    seen = Counter[str]()
    for weight in model.parameters():
        name = weight_hash(weight).hex()[:16]
        seen[name] += 1
        yield f"{name}-{seen[name]}", weight
