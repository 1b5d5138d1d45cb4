"""The few views of an object that its label rests on."""

from dataclasses import dataclass, field, replace

from uniadapter_ros.objects.observation import Sample
from uniadapter_ros.recognition.evidence import Evidence
from uniadapter_ros.recognition.recognizer import Recognizer

KEPT = 8  # views in each channel
AREA_NOISE = 0.7  # the least that the area of one surface comes out as, over the most
_FADING = 0.9  # of a view's weight, with each complete view after it


def completeness(sample: Sample, fullest: Sample) -> float:
    """The worth of a view, from 0 to 1: a corner of an object says little, as does one with clutter."""
    sizes = sample.size / fullest.size
    areas = sample.area / (AREA_NOISE * fullest.area)
    return min(sizes**3, sizes**-3, areas**1.5)  # each as a ratio of volumes


@dataclass(frozen=True)
class _View:
    evidence: Evidence
    seen: float  # the completeness of all views up to this one, summed


@dataclass
class Views:
    """One channel's views of one object, oldest first."""

    borrowed: bool = False  # they were made before the object changed, and only stand in
    _kept: list[_View] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self._kept)

    @property
    def newest(self) -> Evidence:
        return self._kept[-1].evidence

    def add(self, evidence: Evidence, fullest: Sample) -> None:
        """Take in a view, and give up the earlier one of least weight if there are too many."""
        seen_before = self._kept[-1].seen if self._kept else 0.0
        self._kept.append(_View(evidence, seen_before + completeness(evidence.sample, fullest)))
        if len(self._kept) > KEPT:
            self._kept.remove(min(self._kept[:-1], key=lambda view: self._weight(view, fullest)))

    def keep_newest(self, count: int) -> None:
        del self._kept[:-count]

    def copy(self, borrowed: bool) -> "Views":
        return Views(borrowed and bool(self._kept), list(self._kept))

    def weighted(self, recognizer: Recognizer, fullest: Sample) -> list[tuple[Evidence, float]]:
        """The views as this recognizer sees them."""
        if any(view.evidence.generation != recognizer.generation for view in self._kept):
            self._score_again(recognizer)
        return [(view.evidence, self._weight(view, fullest)) for view in self._kept]

    def learn_newest(self, recognizer: Recognizer) -> None:
        """Adapt to the newest view, if that had to wait. `weighted` has brought it up to date."""
        newest = self._kept[-1]
        if not newest.evidence.learned:
            self._kept[-1] = replace(newest, evidence=recognizer.learn(newest.evidence))

    def _score_again(self, recognizer: Recognizer) -> None:
        newest = self._kept[-1]
        if newest.evidence.generation != recognizer.generation:
            # The object is in view, so new channels learn from it as they would with no tracks.
            (evidence,) = recognizer.take([newest.evidence.sighting])
            self._kept[-1] = replace(newest, evidence=evidence)
        for n, view in enumerate(self._kept):
            if view.evidence.generation != recognizer.generation:
                self._kept[n] = replace(view, evidence=recognizer.score(view.evidence.sighting))

    def _weight(self, view: _View, fullest: Sample) -> float:
        age = self._kept[-1].seen - view.seen
        return _FADING**age * completeness(view.evidence.sample, fullest)
