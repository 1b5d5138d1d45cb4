"""What is known about one object in one frame, before any encoder has seen it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from uniadapter_ros.geometry.boxes import Box, upright_box
from uniadapter_ros.geometry.neighbours import REFERENCE
from uniadapter_ros.geometry.pose import Pose
from uniadapter_ros.objects.snapshot import Snapshot

_QUANTILES = np.array([0.05, 0.2, 0.35, 0.5, 0.65, 0.8, 0.95])
_Z_UP_TO_Y_UP = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]], np.float32)


@dataclass(frozen=True, eq=False)
class Sample:
    """Some of an object's points: shuffled, +Z up, centred, and scaled to the unit sphere."""

    xyz: np.ndarray  # [m, 3]
    rgb: np.ndarray | None  # [m, 3], 0 to 1
    radius: float  # of that sphere, in the cloud's units
    viewpoint: np.ndarray | None = None  # [3], the sensor in the frame and scale of `xyz`
    spacing: float = 0.0  # between the first REFERENCE points, in that scale

    @cached_property
    def size(self) -> float:
        """The root mean square distance from the centre, in the cloud's units. Strays hardly move it."""
        xyz = self.xyz[:REFERENCE].astype(np.float64)
        return self.radius * float(np.sqrt(np.vdot(xyz, xyz) / len(xyz)))

    @cached_property
    def box(self) -> Box:
        """The upright box around `xyz`."""
        return upright_box(self.xyz)

    @property
    def sides(self) -> np.ndarray:
        """The [3] length, width and height of that box, in the cloud's units."""
        return self.radius * self.box.size

    @property
    def area(self) -> float:
        """The surface's area in the cloud's units, to within a quarter."""
        return (self.spacing * self.radius) ** 2 * min(len(self.xyz), REFERENCE)

    @cached_property
    def colour(self) -> np.ndarray:
        """The [3] mean colour; NaN if there is none."""
        if self.rgb is None:
            return np.full(3, np.nan)
        return self.rgb[:REFERENCE].mean(0, np.float64)

    @cached_property
    def profile(self) -> np.ndarray:
        """[24] numbers for the shape, which neither its size nor a turn about the vertical changes."""
        xyz = self.xyz[:REFERENCE].astype(np.float64) * (self.radius / self.size)
        heights = xyz[:, 2]
        radii = np.hypot(xyz[:, 0], xyz[:, 1])
        chords = np.concatenate([np.linalg.norm(xyz - np.roll(xyz, shift, 0), axis=1) for shift in (1, 2)])
        quantiles = [np.sort(v)[(_QUANTILES * len(v)).astype(int)] for v in (heights, radii, chords)]
        axes = np.sqrt(np.linalg.eigvalsh(xyz.T @ xyz / len(xyz)).clip(0))
        return np.concatenate([*quantiles, axes])

    def encoder_input(self, points: int, up: str, grey: float) -> tuple[np.ndarray, np.ndarray | None]:
        """The [n, 6] cloud and the viewpoint, in a model's own frame."""
        cloud = np.full((min(points, len(self.xyz)), 6), grey, np.float32)
        cloud[:, :3] = self.xyz[:points]
        if self.rgb is not None:
            cloud[:, 3:] = self.rgb[:points]
        viewpoint = self.viewpoint
        if up == "y":
            cloud[:, :3] = cloud[:, :3] @ _Z_UP_TO_Y_UP
            if viewpoint is not None:
                viewpoint = viewpoint @ _Z_UP_TO_Y_UP
        return cloud, viewpoint


@dataclass(frozen=True, eq=False)
class Observation:
    """One object in one frame. It is the same whichever encoders run."""

    points: np.ndarray  # [n, 3] in the cloud's frame; of a dense object, a shuffled part
    colours: np.ndarray | None  # [n, 3], as the cloud had them
    count: int  # of all its points
    pose: Pose
    sample: Sample  # of at most REFERENCE points
    centre: np.ndarray  # [3] in the pose's frame
    box: Box | None = None  # in the cloud's frame
    cleaned: bool = False  # its samples leave strays out
    id: str | None = None  # upstream's
    problem: str = ""  # why it cannot be named
    snapshot: Snapshot | None = None

    @property
    def photo(self) -> np.ndarray | None:
        """[S, S, 3], where the cloud held a picture."""
        return self.snapshot.photo if self.snapshot else None
