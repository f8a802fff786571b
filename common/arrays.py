"""Arrays, and formulas that are written once for NumPy and for torch.

The head, the flow, the metric, the purifier and the signals use only operations that the two libraries share. They run
on torch where a gradient has to pass through them, and otherwise on NumPy. A server on ONNX Runtime then never imports
torch, which would take half of its start-up, and its many small operations start several times as fast.
"""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Values = Any  # a NumPy array or a tensor
Named = Mapping[str, Values]  # weights, by their names in a stored file or a `state_dict`


def library_of(values: Values) -> Any:
    """The module `numpy` or `torch`, whichever the `values` belong to."""
    return np if isinstance(values, np.ndarray | np.generic) else sys.modules["torch"]


def to_numpy(values: Values) -> Array:
    """The `values` on the host, in float64."""
    return np.asarray(values if library_of(values) is np else values.detach().cpu().double().numpy(), np.float64)


def like(values: Values, other: Values) -> Values:
    """The `values` in the library, type and place of the `other`."""
    return library_of(other).asarray(values, dtype=other.dtype, device=other.device)


def within(weights: Named, prefix: str) -> dict[str, Values]:
    """The `weights` of the part that is named `prefix`, by their names in it."""
    start = f"{prefix}."
    return {name.removeprefix(start): value for name, value in weights.items() if name.startswith(start)}


def prefixed(weights: Named, prefix: str) -> dict[str, Values]:
    """The reverse of `within`."""
    return {f"{prefix}.{name}": value for name, value in weights.items()}


def linear(weights: Named, layer: str, inputs: Values) -> Values:
    """What the linear `layer` among the `weights` makes of its `inputs`."""
    return inputs @ weights[f"{layer}.weight"].T + weights.get(f"{layer}.bias", 0)
