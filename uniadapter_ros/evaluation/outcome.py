"""Everything that an evaluation measures, gathered while it runs."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from uniadapter_ros.evaluation.detail import Detail
from uniadapter_ros.evaluation.metrics import Latency, Score
from uniadapter_ros.evaluation.mistakes import WorstMistakes
from uniadapter_ros.evaluation.noise import Groups
from uniadapter_ros.evaluation.overhead import Overhead
from uniadapter_ros.prediction import Prediction
from uniadapter_ros.vocabulary.classes import class_key

_MOST_PROBLEMS = 20  # that are told apart

_log = logging.getLogger(__name__)


class Case(NamedTuple):
    """A row of the results."""

    condition: str
    order: str
    method: str


class Outcome:
    def __init__(self, methods: Sequence[str], classes: Sequence[str]) -> None:
        self.details = {method: Detail(classes) for method in methods}
        self.scores: defaultdict[Case, list[Score]] = defaultdict(list)  # one for each seed
        self.groups = {method: Groups() for method in methods}
        self.grouped_by = "object"
        self.mistakes = WorstMistakes()  # of the configured adapter
        self.preparing = Latency()
        self.problems: Counter[str] = Counter()
        # Only a bag fills the rest.
        self.frames = 0
        self.refused = 0  # clouds
        self.remembered: dict[str, dict[str, str]] = {}  # labels, by method and id
        self.identities: dict[str, dict[str, Any]] = {}  # summaries, by method
        self.overhead: Overhead | None = None
        self._classes = {class_key(name): name for name in classes}

    def listed(self, name: str | None) -> str | None:
        """A true name as the vocabulary spells it; None if it is not there."""
        return self._classes.get(class_key(name or ""))

    def start(self, case: Case) -> None:
        """Begin a run."""
        self.scores[case].append(Score())

    def add(self, case: Case, prediction: Prediction, name: str | None, place: int) -> None:
        """An answer at this place in the case's latest run, with the true name if that is known."""
        detail = self.details[case.method]
        detail.labels[prediction.label] += 1
        if name is not None:
            truth = self.listed(name)
            detail.add(prediction, truth, place)
            self.scores[case][-1].add(prediction, truth)

    def note(self, problem: str) -> None:
        """Count a problem, and log it the first time."""
        if problem not in self.problems and len(self.problems) >= _MOST_PROBLEMS:
            problem = "other problems"
        self.problems[problem] += 1
        if self.problems[problem] == 1:
            _log.warning("%s", problem)
