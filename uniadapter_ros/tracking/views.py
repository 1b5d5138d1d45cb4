"""The few views of an object that its label rests on."""

from dataclasses import dataclass, field, replace

from uniadapter_ros.recognition.recognizer import Evidence, Recognizer

KEPT = 8  # views in each channel
_FADING = 0.9  # of a view's weight, with each later one


def completeness(size: float, full_size: float) -> float:
    """The worth of a view, from 0 to 1: a corner of an object says little, as does one with clutter."""
    return min(size / full_size, full_size / size) ** 3


@dataclass(frozen=True)
class _View:
    evidence: Evidence
    number: int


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

    def add(self, evidence: Evidence, full_size: float) -> None:
        """Take in a view, and give up the earlier one of least weight if there are too many."""
        number = self._kept[-1].number + 1 if self._kept else 0
        self._kept.append(_View(evidence, number))
        if len(self._kept) > KEPT:
            self._kept.remove(min(self._kept[:-1], key=lambda view: self._weight(view, full_size)))

    def keep_newest(self, count: int) -> None:
        del self._kept[:-count]

    def copy(self, borrowed: bool) -> "Views":
        return Views(borrowed, list(self._kept))

    def weighted(self, recognizer: Recognizer, full_size: float) -> list[tuple[Evidence, float]]:
        """The views as this recognizer sees them."""
        if any(view.evidence.generation != recognizer.generation for view in self._kept):
            self._score_again(recognizer)
        return [(view.evidence, self._weight(view, full_size)) for view in self._kept]

    def _score_again(self, recognizer: Recognizer) -> None:
        newest = self._kept[-1]
        if newest.evidence.generation != recognizer.generation:
            # The object is in view, so new channels learn from it as they would with no tracks.
            evidence = recognizer.learn(newest.evidence.embedding, newest.evidence.sample)
            self._kept[-1] = replace(newest, evidence=evidence)
        for n, view in enumerate(self._kept):
            if view.evidence.generation != recognizer.generation:
                self._kept[n] = replace(view, evidence=recognizer.score(view.evidence))

    def _weight(self, view: _View, full_size: float) -> float:
        age = self._kept[-1].number - view.number
        return _FADING**age * completeness(view.evidence.sample.size, full_size)
