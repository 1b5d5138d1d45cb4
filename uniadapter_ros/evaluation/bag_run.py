"""Running the methods over a bag."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from uniadapter_ros.evaluation.bag_frames import AnnotatedFrame
from uniadapter_ros.evaluation.census import Census, Visit
from uniadapter_ros.evaluation.identity import Identities
from uniadapter_ros.evaluation.methods import BASELINE, Bench
from uniadapter_ros.evaluation.noise import Groups
from uniadapter_ros.evaluation.outcome import Case, Outcome
from uniadapter_ros.evaluation.overhead import Sketch
from uniadapter_ros.prediction import Prediction

PREDICTION_COLUMNS = ("frame", "object", "stamp", "id", "track", "label", "confidence", "x", "y", "z")
MISTAKE_COLUMNS = (*PREDICTION_COLUMNS, "truth", "true_id")
_STAGES = ("track", "adapt", "conclude")  # of a frame, without its encoders
_GROUPINGS = ("physical object", "track", "class")  # what may count as one sample, best first


class BagRun:
    """Every method sees each frame in turn, so the bag is read once."""

    def __init__(self, bench: Bench, outcome: Outcome, name: str) -> None:
        self._outcome = outcome
        self._adapter = bench.settings.adapter
        self._classifiers = {method: bench.fresh(method) for method in bench.methods}
        self._cases = {method: Case(name, "recorded", method) for method in bench.methods}
        self._identities = {method: Identities(bench.classes) for method in bench.methods}
        self._groups = {grouping: {method: Groups() for method in bench.methods} for grouping in _GROUPINGS}
        self._census = Census(bench.settings.track_timeout)
        self._sketch = Sketch()
        self._truth_of_id: dict[str, str] = {}  # under the configured adapter
        self._detections = 0
        for case in self._cases.values():
            outcome.start(case)

    def mistakes(
        self, frames: Iterable[AnnotatedFrame], keep: Callable[[list[object]], None]
    ) -> Iterator[list[object]]:
        """Yields the configured adapter's mistakes, and gives `keep` all of its predictions, as rows."""
        for frame in frames:
            truths = [self._outcome.listed(annotation.name) for annotation in frame.annotations]
            predictions = self._follow(frame, truths)
            self._sketch.add(frame.number, frame.scene.pose, predictions, truths)
            for place, (prediction, truth) in enumerate(zip(predictions, truths, strict=True)):
                row = [frame.number, place, *_cells(frame, prediction)]
                keep(row)
                if truth is None:
                    continue
                if self._remembers:
                    self._truth_of_id[prediction.id] = truth
                if prediction.label != truth:
                    self._outcome.mistakes.add(prediction, truth, _where(frame, prediction))
                    yield [*row, truth, frame.annotations[place].instance or ""]
        self._sum_up()

    @property
    def _remembers(self) -> bool:
        return self._classifiers[BASELINE].memory.frame is not None

    def _follow(self, frame: AnnotatedFrame, truths: Sequence[str | None]) -> list[Prediction]:
        """Score every method on a frame. Returns the configured adapter's predictions."""
        seconds = (frame.scene.frame.stamp or frame.time) / 1e9
        visits = self._census.add(seconds, frame.scene.objects, frame.annotations)
        answers = {method: self._answer(method, frame, visits) for method in self._classifiers}
        self._detections += len(truths)
        for place, truth in enumerate(truths):
            if truth is None:
                continue
            # A detection with no id of a kind joins its class, which can only widen the intervals.
            track = answers[BASELINE][place].id if self._remembers else None
            ids = (frame.annotations[place].instance, track, None)
            for grouping, id in zip(_GROUPINGS, ids, strict=True):
                for method, groups in self._groups[grouping].items():
                    groups.add(id or ("class", truth), answers[method][place].label == truth)
        return answers[self._adapter]

    def _answer(self, method: str, frame: AnnotatedFrame, visits: Sequence[Visit]) -> list[Prediction]:
        classifier = self._classifiers[method]
        detail = self._outcome.details[method]
        predictions = classifier.follow(frame.scene)
        detail.latency.add(sum(classifier.counters.seconds[stage][-1] for stage in _STAGES))
        for place, prediction in enumerate(predictions):
            name, instance = frame.annotations[place]
            detail.stability.add(prediction)
            self._outcome.add(self._cases[method], prediction, name, self._detections + place)
            if instance is not None:
                identities = self._identities[method]
                identities.add(instance, name or "", prediction.id, prediction.label, visits[place])
        return predictions

    def _sum_up(self) -> None:
        outcome = self._outcome
        outcome.overhead = self._sketch.of_fullest_frame()
        outcome.grouped_by = "class"
        if self._remembers:
            outcome.grouped_by = "track"
            self._read_memories()
        if doubt := self._census.doubt(fixed_frame=self._remembers):
            outcome.note(
                f"physical objects are not scored, as the truth's ids may not stay with them: {doubt}"
            )
        elif self._census:
            outcome.grouped_by = "physical object"
            for method, identities in self._identities.items():
                outcome.identities[method] = identities.summary(outcome.remembered.get(method))
        outcome.groups = self._groups[outcome.grouped_by]

    def _read_memories(self) -> None:
        for method, classifier in self._classifiers.items():
            objects = classifier.objects()
            self._outcome.remembered[method] = {each.id: each.label for each in objects}
            if objects and method == self._adapter:
                frame = classifier.memory.frame or ""
                self._outcome.overhead = self._sketch.of_memory(objects, self._truth_of_id, frame)


def _stamp(frame: AnnotatedFrame) -> str:
    seconds, nanoseconds = divmod(frame.scene.frame.stamp, 10**9)
    return f"{seconds}.{nanoseconds:09}"


def _cells(frame: AnnotatedFrame, prediction: Prediction) -> list[object]:
    """The PREDICTION_COLUMNS from `stamp` on."""
    observation = prediction.observation
    return [
        _stamp(frame),
        observation.id or "",
        prediction.id,
        prediction.label,
        round(prediction.confidence, 4),
        *observation.centre.round(3).tolist(),
    ]


def _where(frame: AnnotatedFrame, prediction: Prediction) -> list[str]:
    ids = f"track #{prediction.id}"
    if prediction.observation.id:
        ids = f"id {prediction.observation.id} in the input, {ids}"
    return [f"stamp {_stamp(frame)}", f"frame {frame.number}", ids]
