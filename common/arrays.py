"""The type of the NumPy arrays that hold scores."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
