"""The trained parts of the detectors. `training/` rebuilds the arrays that they load."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
FOLDER = Path(__file__).parent


def load_arrays(name: str) -> dict[str, NDArray[np.generic]]:
    with np.load(FOLDER / f"{name}.npz", allow_pickle=False) as arrays:
        return dict(arrays)
