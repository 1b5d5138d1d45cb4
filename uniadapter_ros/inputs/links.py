"""One link of the transform tree: where a frame has been in its parent, kept as tf2 keeps it."""

import math
from bisect import bisect_left
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

SECOND = 10**9
HISTORY = 10 * SECOND  # tf2's default
TOLERANCE = SECOND  # a transform this near to the time asked for is taken as current
_SPACING = SECOND // 100  # a faster stream is thinned to this
_ARM = 1.0  # metres
_MAX_SAMPLES = 2_000
_RESTART_SAMPLES = 10  # so many old stamps, rising and in a row, mean that time has started again

Values = tuple[float, ...]  # x, y, z, and the quaternion's x, y, z, w
Sample = tuple[int, str, Values]  # the stamp in nanoseconds, the parent, and the place in it


@dataclass(frozen=True)
class Step:
    """A link at one time."""

    parent: str
    matrix: np.ndarray  # 4 x 4, from child to parent
    lag: int  # nanoseconds by which the newest sample is older than that time; 0 if the link is current
    slip: float = 0.0  # metres by which a point at arm's length may have moved on since the newest sample


class Link:
    """A static link has one sample, which holds at all times."""

    def __init__(self, sample: Sample, static: bool) -> None:
        self.static = static
        self._samples = [sample]
        self._rewound: list[Sample] = []  # the latest to arrive, if they look like a new start

    def add(self, sample: Sample) -> None:
        """Insert a sample in order. One that is older than the history disturbs nothing."""
        samples = self._samples
        stamp = sample[0]
        newest = samples[-1][0]
        if stamp > newest:
            self._append(sample)
        elif stamp >= newest - HISTORY:
            self._insert(sample)
        if stamp < newest - TOLERANCE:
            self._note_rewind(sample)
        elif self._rewound:
            self._rewound = []

    def awaits(self, stamp: int) -> bool:
        """Whether a sample that is still to come would bear on this time."""
        return not self.static and self._timeline(stamp)[-1][0] < stamp

    def at(self, stamp: int) -> Step:
        """The link at a time, or as last known if it has nothing near. Stamp 0 asks for the latest."""
        samples = self._timeline(stamp)
        if self.static or not stamp:
            return _step(samples[-1])
        if not _reaches(samples, stamp):
            return _step(samples[-1], lag=stamp - samples[-1][0])
        after = bisect_left(samples, (stamp,))
        if after == len(samples):
            return replace(_step(samples[-1]), slip=_slip(samples, stamp))
        if after == 0 or samples[after][0] == stamp:
            return _step(samples[after])
        return _step(_between(samples[after - 1], samples[after], stamp))

    def _append(self, sample: Sample) -> None:
        samples = self._samples
        stamp, parent, _ = sample
        crowded = len(samples) > 1 and stamp - samples[-2][0] < _SPACING
        if crowded and samples[-2][1] == samples[-1][1] == parent:
            samples[-1] = sample
        else:
            samples.append(sample)
        if samples[0][0] < stamp - HISTORY:
            del samples[: bisect_left(samples, (stamp - HISTORY,))]
        del samples[:-_MAX_SAMPLES]

    def _insert(self, sample: Sample) -> None:
        samples = self._samples
        place = bisect_left(samples, sample[:1])
        if samples[place][0] == sample[0]:
            samples[place] = sample
        else:
            samples.insert(place, sample)
        del samples[:-_MAX_SAMPLES]

    def _note_rewind(self, sample: Sample) -> None:
        """tf2 learns of a restart from /clock. A bag that loops without it shows only in the stamps."""
        if self._rewound and sample[0] < self._rewound[-1][0]:
            self._rewound = []
        if self._rewound and sample[0] == self._rewound[-1][0]:
            self._rewound.pop()
        self._rewound.append(sample)
        if len(self._rewound) == _RESTART_SAMPLES:
            self._samples = self._rewound
            self._rewound = []

    def _timeline(self, stamp: int) -> list[Sample]:
        """Until a restart is certain, its samples serve the times that the history cannot."""
        if stamp and self._rewound and _reaches(self._rewound, stamp) and stamp < self._samples[0][0]:
            return self._rewound
        return self._samples


def _reaches(samples: list[Sample], stamp: int) -> bool:
    return samples[0][0] - TOLERANCE <= stamp <= samples[-1][0] + TOLERANCE


def _slip(samples: list[Sample], stamp: int) -> float:
    """If the link has gone on until `stamp` as between its last two samples."""
    if len(samples) < 2:
        return 0.0
    (earlier, _, start), (latest, _, end) = samples[-2:]
    cosine = abs(sum(a * b for a, b in zip(start[3:], end[3:], strict=True)))
    turn = 2 * math.acos(min(cosine / math.hypot(*start[3:]) / math.hypot(*end[3:]), 1))
    return (math.dist(start[:3], end[:3]) + _ARM * turn) * (stamp - latest) / (latest - earlier)


def _between(older: Sample, newer: Sample, stamp: int) -> Sample:
    """Along the straight line and the shorter arc. Across a change of parent, the older holds."""
    start_stamp, parent, start = older
    end_stamp, end_parent, end = newer
    if parent != end_parent:
        return older
    share = (stamp - start_stamp) / (end_stamp - start_stamp)
    place = np.add(start[:3], share * np.subtract(end[:3], start[:3]))
    first = Rotation.from_quat(start[3:])
    arc = (first.inv() * Rotation.from_quat(end[3:])).as_rotvec()
    turn = first * Rotation.from_rotvec(share * arc)
    return stamp, parent, (*place, *turn.as_quat())


def _step(sample: Sample, lag: int = 0) -> Step:
    _, parent, values = sample
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_quat(values[3:]).as_matrix()
    matrix[:3, 3] = values[:3]
    return Step(parent, matrix, lag)
