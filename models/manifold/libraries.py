"""The flow, the metric and the purifier are each written once, in operations that torch and NumPy share.

They run on torch where a gradient has to pass through them, as in training. Otherwise they run on NumPy: their arrays
are so small that most of the time goes to starting each operation, and torch takes several times as long for that.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

Values = Any  # a tensor or a NumPy array
Library = Any  # the module `torch` or `numpy`


def library_of(values: Values) -> Library:
    return torch if isinstance(values, Tensor) else np


def in_library(library: Library, *tensors: Tensor) -> list[Values]:
    """The `tensors` as this `library` takes them. Nothing is copied."""
    return [tensor if library is torch else tensor.detach().numpy() for tensor in tensors]
