"""The screen: what a text's tokens, and later their states in the encoder, say about its final verdict.

Its first stage, at depth 0, needs no encoder. A token's units there depend on its word embedding alone, so they are
worked out in training and looked up in a table.

Whoever holds a bundle can search for words that pull a pooled estimate down, and add them to any text. So each token
also sets a *floor* under its text's estimates. Every stage takes it from that table, so no other token can lower it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from mc2f.common.arrays import Array, Named, Values, library_of, like, linear, within
from mc2f.models.manifold.srcnf import Dimensions, Manifold
from mc2f.models.runtimes.base import Batch, EncoderRuntime, depth_of, states_of, tokens_of

WIDTH = 64
FLOW = Dimensions(2 * WIDTH, dim=8, flow_hidden=16, flow_blocks=1, flow_steps=1, experts=1, expert_hidden=1)

_NEIGHBOURS = np.array([-1, 0, 1])
_ROWS_AT_ONCE = 256  # bounds the memory that the tokens' units take


@dataclass(frozen=True, eq=False)
class ReadOut:
    """Estimates a text's logits: a layer for each token, one over it and its neighbours, pooling, and two more."""

    weights: Named

    def units(self, states: Values) -> Values:
        """What it notices in each token's `states`, or in its word embedding."""
        return linear(self.weights, "tokens", states).clip(min=0)

    def features(self, units: Values, lengths: Sequence[int]) -> Values:
        """Pool the `units` of rows of these `lengths`, laid end to end. Padding cannot dilute the maximum."""
        sizes = np.array(lengths)
        firsts, near = sizes.cumsum() - sizes, np.arange(len(units))[:, None] + _NEIGHBOURS
        near[firsts, 0] += 1  # no row sees another
        near[firsts - 1, -1] -= 1
        library = library_of(units)
        around = units.take(near, 0) if library is np else library.embedding(units, library.from_numpy(near))
        units = (units + linear(self.weights, "context", around.reshape(len(units), -1))).clip(min=0)
        return library.hstack([_pooled(units, sizes, how) for how in ("max", "mean")])

    def logits(self, features: Values) -> Values:
        return linear(self.weights, "head.2", linear(self.weights, "head.0", features).clip(min=0))

    def floor(self, units: Values, lengths: Sequence[int]) -> Values:
        """The highest logits that any one token stands for, from the `units` of rows of these `lengths`."""
        return _pooled(linear(self.weights, "floor", units), np.array(lengths), "max")


def _pooled(values: Values, sizes: NDArray[np.intp], how: str) -> Values:
    """The "max" or the "mean" of the `values` of each row's tokens, for rows of these `sizes`."""
    if (library := library_of(values)) is not np:
        return library.segment_reduce(values, how, lengths=library.from_numpy(sizes))
    firsts = sizes.cumsum() - sizes
    return np.maximum.reduceat(values, firsts) if how == "max" else np.add.reduceat(values, firsts) / sizes[:, None]


def tabled(weights: Named, units: Array) -> dict[str, Values]:
    """A read-out's `weights`, with a table of every token's `units` in place of the layer that gave them."""
    steps = units.max(axis=0).clip(min=1e-6) / 255
    others = {name: value for name, value in weights.items() if not name.startswith("tokens.")}
    return others | {"table.levels": (units / steps).round().astype(np.uint8), "table.steps": steps.astype(np.float32)}


@dataclass(frozen=True, eq=False)
class Screen:
    """The `weights` of a read-out and of an SR-CNF of its features, for each of the `depths` at which texts leave."""

    depths: tuple[int, ...]
    weights: Named
    _on_device: dict[object, ReadOut] = field(default_factory=dict, init=False)

    @np.errstate(all="ignore")
    def estimate(self, rows: Batch) -> tuple[Array, Array]:
        """The logits (rows, labels) and the log-likelihoods (rows,) of `rows` that are all at one of its depths."""
        read_out, manifold = self._stages[depth_of(rows[0])]
        (words, _), pooled, floors = self._stages[0], [], []
        for chunk in (rows[first : first + _ROWS_AT_ONCE] for first in range(0, len(rows), _ROWS_AT_ONCE)):
            ids, lengths = np.fromiter(chain.from_iterable(map(tokens_of, chunk)), np.intp), [*map(len, chunk)]
            units = words.weights["table.levels"][ids] * words.weights["table.steps"]
            floors.append(words.floor(units, lengths))
            pooled.append(read_out.features(units if read_out is words else self._units(read_out, chunk), lengths))
        features = np.concatenate(pooled)
        return np.maximum(read_out.logits(features), np.concatenate(floors)), manifold.log_likelihood(features)

    def estimate_all(self, runtime: EncoderRuntime, rows: Batch) -> Iterator[tuple[Array, Array]]:
        """Each stage's `estimate` of the `rows`, which a `runtime` takes to its depth."""
        for depth in self.depths:
            yield self.estimate(runtime.pause(rows) if depth else rows)

    def _units(self, read_out: ReadOut, rows: Batch) -> Values:
        states = states_of(rows)
        if (library := library_of(states[0])) is np:
            return read_out.units(np.concatenate(states))
        # The states stay where the runtime left them, which may be a GPU. Only their few units come back.
        joined = library.cat(states).float()
        if (key := (read_out, joined.device)) not in self._on_device:
            self._on_device[key] = ReadOut({name: like(value, joined) for name, value in read_out.weights.items()})
        return self._on_device[key].units(joined).cpu().numpy()

    @cached_property
    def _stages(self) -> dict[int, tuple[ReadOut, Manifold]]:
        return {
            depth: (
                ReadOut(within(self.weights, f"read_outs.{stage}")),
                Manifold(FLOW, within(self.weights, f"manifolds.{stage}")),
            )
            for stage, depth in enumerate(self.depths)
        }
