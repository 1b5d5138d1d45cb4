"""The plane that objects stand on."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Support:
    """A table or floor, in the cloud's frame."""

    centre: np.ndarray  # [3]
    normal: np.ndarray  # [3], unit and upwards
    outline: np.ndarray  # [k, 3] corners of the convex hull of what is seen of it, anticlockwise from above
