"""The screen: what the early layers' token states say about a text's final verdict, and how likely they are."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mc2f.common.arrays import Array, Named, Values, library_of, like, linear, to_numpy, within
from mc2f.models.manifold.srcnf import Dimensions, Manifold
from mc2f.models.runtimes import Paused

WIDTH = 64
FLOW = Dimensions(2 * WIDTH, dim=8, flow_hidden=16, flow_blocks=1, flow_steps=2, experts=1, expert_hidden=1)


@dataclass(frozen=True, eq=False)
class ReadOut:
    """Estimates a text's logits from its token states: a layer for each token, pooling, and two more layers."""

    weights: Named

    def features(self, states: Values, lengths: Sequence[int]) -> Values:
        """Pool the `states` of rows of these `lengths`, laid end to end. Padding cannot dilute the maximum."""
        units = linear(self.weights, "tokens", states).clip(min=0)
        if (library := library_of(states)) is np:
            firsts = np.cumsum([0, *lengths[:-1]])
            return np.hstack([np.maximum.reduceat(units, firsts), np.add.reduceat(units, firsts) / np.c_[lengths]])
        sizes = library.tensor(lengths, device=states.device)
        return library.hstack([library.segment_reduce(units, how, lengths=sizes) for how in ("max", "mean")])

    def logits(self, features: Values) -> Values:
        return linear(self.weights, "head.2", linear(self.weights, "head.0", features).clip(min=0))


@dataclass(frozen=True, eq=False)
class Screen:
    """The `weights` of a read-out and of an SR-CNF of its features, for each of the `depths` at which texts leave."""

    depths: tuple[int, ...]
    weights: Named

    @np.errstate(all="ignore")
    def estimate(self, rows: Sequence[Paused]) -> tuple[Array, Array]:
        """The logits (rows, labels) and the log-likelihoods (rows,) of `rows` that are paused at one depth."""
        (read_out, manifold), library = self._stages[rows[0].depth], library_of(rows[0].states)
        states = library.asarray(library.concatenate([row.states for row in rows]), dtype=library.float32)
        # The states stay where the runtime left them, which may be a GPU.
        on_site = ReadOut({name: like(read_out.weights[name], states) for name in ("tokens.weight", "tokens.bias")})
        features = to_numpy(on_site.features(states, [len(row) for row in rows]))
        return read_out.logits(features), manifold.log_likelihood(features)

    @cached_property
    def _stages(self) -> dict[int, tuple[ReadOut, Manifold]]:
        return {
            depth: (
                ReadOut(within(self.weights, f"read_outs.{stage}")),
                Manifold(FLOW, within(self.weights, f"manifolds.{stage}")),
            )
            for stage, depth in enumerate(self.depths)
        }
