"""What a bag's detections really are, and the sources of that which are point fields."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from uniadapter_ros.objects.scene import Scene
from uniadapter_ros.vocabulary.class_entries import class_number

SAME_MOMENT = 0.05  # seconds between a frame's stamp and its truth's


class Annotation(NamedTuple):
    """The truth about one detection. Either part may be missing."""

    name: str | None = None
    instance: str | None = None  # which physical object it is


class Truth(Protocol):
    def annotate(self, number: int, time: int, scene: Scene) -> list[Annotation]:
        """One for each object of the frame with this number and time in the bag."""


class FieldTruth:
    """The commonest value of a field among an object's points is its class number."""

    def annotate(self, number: int, time: int, scene: Scene) -> list[Annotation]:
        return [Annotation(_as_text(value)) for value in scene.truths]


class NumberedTruth:
    """A truth whose names may be class numbers, which index `classes`. An empty name is no truth."""

    def __init__(self, truth: Truth, classes: Sequence[str]) -> None:
        self._truth = truth
        self._classes = dict(enumerate(classes))

    def annotate(self, number: int, time: int, scene: Scene) -> list[Annotation]:
        return [self._named(annotation) for annotation in self._truth.annotate(number, time, scene)]

    def _named(self, annotation: Annotation) -> Annotation:
        number = class_number(annotation.name or "")
        if number is None:
            return annotation
        name = self._classes.get(number, annotation.name)
        if number < 0 or not name:
            return Annotation()
        return Annotation(name, annotation.instance)


class InstanceFieldTruth:
    """Physical objects from a point field, and their names from another truth if there is one."""

    def __init__(self, names: Truth | None) -> None:
        self._names = names

    def annotate(self, number: int, time: int, scene: Scene) -> list[Annotation]:
        instances = [_as_text(value) for value in scene.instances]
        if self._names is None:
            return [Annotation(None, instance) for instance in instances]
        pairs = zip(self._names.annotate(number, time, scene), instances, strict=True)
        # What has no name is background, whose instance number stands for no one object.
        return [Annotation(named.name, instance) if named.name else Annotation() for named, instance in pairs]


def _as_text(value: int | None) -> str | None:
    """A field's value. A negative one means that there is none."""
    if value is None or value < 0:
        return None
    return str(value)
