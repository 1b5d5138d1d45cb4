"""An operator's lessons: teaching by id or by a click, renaming and forgetting."""

import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from uniadapter_ros.cache.store import CacheStore
from uniadapter_ros.classifier import Classifier
from uniadapter_ros.errors import NoSuchObject, UniAdapterError
from uniadapter_ros.geometry.boxes import Box
from uniadapter_ros.inputs.decode import stamp_of
from uniadapter_ros.inputs.transforms import TransformTree
from uniadapter_ros.ros.pointing import id_at
from uniadapter_ros.ros.recent import Recent
from uniadapter_ros.vocabulary.classes import class_key

_LATE = 10.0  # seconds by which other requests may delay the end of a lesson


class Lesson(NamedTuple):
    """A request to teach an object, while views of it are being collected."""

    id: str
    name: str
    examples: list[str]  # the ids of those taught at its start
    ends_at: float


class Teaching:
    """Each request returns a sentence for the operator, or raises UniAdapterError."""

    def __init__(
        self, classifier: Classifier, store: CacheStore, recent: Recent, tree: TransformTree
    ) -> None:
        self._classifier = classifier
        self._store = store
        self._recent = recent
        self._tree = tree
        self._lessons: list[Lesson] = []

    def teach(self, detection: Any) -> str | None:
        """Teach an object, or with a stamp that one view. Returns None if `end` will give the outcome."""
        name = name_in(detection)
        if not name:
            raise UniAdapterError("give the right name as results[0].hypothesis.class_id")
        box = Box.from_message(detection.bbox)
        frame = detection.header.frame_id
        stamp = stamp_of(detection)
        if not (detection.id or box.centre.any()):
            raise UniAdapterError("give an object's id, or a point on it as bbox.center.position")
        id = detection.id or id_at(box.centre, frame, self._recent, self._classifier, self._tree)
        if self._classifier.settings.tracking and not (stamp and detection.id):
            return self._begin(id, name)
        centre = box.centre if box.size.any() else None
        specimen = self._recent.find(stamp if detection.id else 0, id, frame, centre)
        with self._store.teaching():
            example = self._classifier.teach(specimen, name)
        return f"taught '{name}' as example {example}"

    def due(self) -> Iterator[Lesson]:
        """The lessons whose time is up. Each is given once, to be passed to `end`."""
        for lesson in [each for each in self._lessons if each.ends_at <= time.monotonic()]:
            self._lessons.remove(lesson)
            yield lesson

    def rename(self, pair: Any) -> str:
        with self._store.teaching():
            count = self._classifier.rename(pair.key, pair.value)
        return f"renamed {count} example(s) of '{pair.key}' to '{pair.value}'"

    def forget(self, text: Any) -> str:
        with self._store.teaching():
            count = self._classifier.forget(text.data)
        return f"forgot {count} example(s) of '{text.data}'"

    def _begin(self, id: str, name: str) -> str | None:
        seconds = self._classifier.settings.teach_seconds
        collect = seconds + _LATE if seconds else 0
        with self._store.teaching():
            examples = self._classifier.teach_id(id, name, collect)
        lesson = Lesson(id, name, examples, time.monotonic() + seconds)
        if not seconds:
            return _outcome(lesson, examples)
        self._lessons.append(lesson)
        return None

    def end(self, lesson: Lesson) -> str:
        """Teach the views that were collected, unless the lesson has been forgotten or corrected since."""
        later = []
        names = self._classifier.examples.names
        if all(class_key(names.get(example, "")) == class_key(lesson.name) for example in lesson.examples):
            with suppress(NoSuchObject), self._store.teaching():
                later = self._classifier.teach_id(lesson.id, lesson.name)
        return _outcome(lesson, [*lesson.examples, *later])


def name_in(detection: Any) -> str:
    return detection.results[0].hypothesis.class_id if detection.results else ""


def _outcome(lesson: Lesson, examples: list[str]) -> str:
    return f"taught '{lesson.name}' from {len(set(examples))} view(s) of object {lesson.id}"
