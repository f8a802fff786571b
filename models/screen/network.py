"""The screen: what the early layers' token states say about a text's final verdict, and how likely they are."""

from collections.abc import Mapping, Sequence
from typing import Self

import torch
from torch import Tensor, nn

from mc2f.common.arrays import Array
from mc2f.models.manifold.srcnf import Dimensions, Manifold
from mc2f.models.runtimes import Paused

WIDTH = 64
FLOW = Dimensions(2 * WIDTH, dim=8, flow_hidden=16, flow_blocks=1, flow_steps=2, experts=1, expert_hidden=1)


class ReadOut(nn.Module):
    """Estimates a text's logits for so many `labels` from token states with `hidden` entries."""

    def __init__(self, hidden: int, labels: int) -> None:
        super().__init__()
        self.tokens = nn.Linear(hidden, WIDTH)
        self.head = nn.Sequential(nn.Linear(2 * WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, labels))

    def features(self, states: Tensor, lengths: Tensor) -> Tensor:
        """Pool the `states` of rows of these `lengths`, laid end to end. Padding cannot dilute the maximum."""
        units = self.tokens(states).relu()
        return torch.cat([torch.segment_reduce(units, how, lengths=lengths) for how in ("max", "mean")], dim=1)


class Screen(nn.Module):
    """A read-out and an SR-CNF of its features for each of the `depths` after which a text may leave."""

    def __init__(self, depths: Sequence[int], read_outs: Sequence[ReadOut], manifolds: Sequence[Manifold]) -> None:
        super().__init__()
        self.depths = tuple(depths)
        self.read_outs, self.manifolds = nn.ModuleList(read_outs), nn.ModuleList(manifolds)
        self._stages = dict(zip(depths, zip(read_outs, manifolds, strict=True), strict=True))
        self.requires_grad_(False)

    @classmethod
    def restore(cls, depths: Sequence[int], state: Mapping[str, Tensor]) -> Self:
        """The screen at these `depths` from its stored `state_dict`."""
        hidden, labels = state["read_outs.0.tokens.weight"].shape[1], len(state["read_outs.0.head.2.bias"])
        screen = cls(depths, [ReadOut(hidden, labels) for _ in depths], [Manifold(FLOW).double() for _ in depths])
        screen.load_state_dict(state)
        return screen

    @torch.no_grad()
    def estimate(self, rows: Sequence[Paused]) -> tuple[Array, Array]:
        """The logits (rows, labels) and the log-likelihoods (rows,) of `rows` that are paused at one depth."""
        read_out, manifold = self._stages[rows[0].depth]
        states = torch.cat([row.states for row in rows]).float()
        read_out = read_out if read_out.tokens.weight.device == states.device else read_out.to(states.device)
        features = read_out.features(states, torch.tensor([len(row) for row in rows], device=states.device))
        points = manifold.space.project(features.to("cpu", torch.float64))
        return read_out.head(features).to("cpu", torch.float64).numpy(), manifold.log_density(points).numpy()
