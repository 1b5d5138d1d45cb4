"""Whether objects are in metres, without which their size is no evidence."""

import logging
from collections import deque
from collections.abc import Sequence

import numpy as np

from uniadapter_ros.objects.observation import Observation

_EXACT = 0.002  # how closely a normalised object fills the unit sphere
_NEARLY = 0.12  # and how closely a noisy part of it does
_ROUGHLY = 0.5  # and how far a sample's radius may be from 1 for either to be worth testing
_HUGE = 60.0  # metres; no segmented object is this long
_LARGE = 6.0  # metres; in a stream, few objects are longer than this
_OVER_CLASSES = 5  # either limit is at least this many times the largest class
_RECENT = 20  # objects that speak for a stream
_MOST = 0.7  # the share of them that decides
_FEWEST = 3

_NORMALISED = "objects are scaled to the unit sphere"
_TOO_LARGE = "objects are far too large for their classes, as if in millimetres or centimetres"
_ADVICE = "so they are named by shape alone. Send them in metres, or set use_size to false"

_log = logging.getLogger(__name__)


class UnitWatch:
    """Follows a stream. One odd object proves little: a building may stand among cars."""

    def __init__(self) -> None:
        self.warning = ""  # while the stream is plainly not in metres
        self._suspicions: deque[str] = deque(maxlen=_RECENT)

    def in_metres(self, observations: Sequence[Observation], longest: float, quiet: bool) -> list[bool]:
        """Whether each of these new objects is in metres. `longest` is the length of the largest class."""
        proofs = [_proof(observation, longest) for observation in observations]
        for observation, proof in zip(observations, proofs, strict=True):
            self._suspicions.append(proof or _suspicion(observation, longest))
        causes = list(filter(None, self._suspicions))
        plain = len(causes) >= _MOST * len(self._suspicions) and (len(causes) >= _FEWEST or any(proofs))
        if observations and not quiet:
            self._warn(f"{causes[-1]}, {_ADVICE}" if plain else "")
        return [not (plain or proof) for proof in proofs]

    def _warn(self, warning: str) -> None:
        if warning and warning != self.warning:
            _log.warning("%s", warning)
        self.warning = warning


def looks_normalised(observation: Observation) -> bool:
    """Whether it lies about the origin and about fills the unit sphere, as data sets of CAD models do."""
    sample = observation.sample  # which has no strays
    points = sample.radius * sample.xyz + (observation.centre - observation.pose.translation)
    return sample.radius > 1 - _ROUGHLY and abs(_radius(points) - 1) < _NEARLY


def _proof(observation: Observation, longest: float) -> str:
    """Why this one object cannot be in metres, if it cannot."""
    if observation.sample.sides.max() > max(_HUGE, _OVER_CLASSES * longest):
        return _TOO_LARGE
    if abs(observation.sample.radius - 1) > _ROUGHLY:
        return ""
    points = observation.points
    radii = _radius(points), _radius(points - points.mean(0))
    return _NORMALISED if any(abs(radius - 1) < _EXACT for radius in radii) else ""


def _suspicion(observation: Observation, longest: float) -> str:
    if longest and observation.sample.sides.max() > max(_LARGE, _OVER_CLASSES * longest):
        return _TOO_LARGE
    return _NORMALISED if looks_normalised(observation) else ""


def _radius(points: np.ndarray) -> float:
    return float(np.sqrt(np.einsum("ij,ij->i", points, points, dtype=np.float64).max()))
