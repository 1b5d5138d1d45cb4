"""Objects that the user has named."""

from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from uniadapter_ros.errors import CloudError, SettingError, StorageError
from uniadapter_ros.inputs.colours import eight_bits
from uniadapter_ros.objects.observation import Observation, Sample
from uniadapter_ros.objects.preparation import MOST_POINTS, sample_of
from uniadapter_ros.support import storage
from uniadapter_ros.vocabulary.classes import ClassSpec, class_key

MAX_EXAMPLES = 5000  # that can be taught; a file with more, as from a merge, still opens
_ID_LENGTH = 10
_PHOTO_SIDE = 128  # pixels that are kept, at most


@dataclass(frozen=True)
class Specimen:
    """An object as it can be taught: one view of it, and a token that all views of it share."""

    observation: Observation
    identity: object = None  # None if it was not tracked


@dataclass(frozen=True, eq=False)
class Example:
    """A named object. It keeps its points and its photo, so any encoder can look at it again."""

    id: str
    name: str
    sample: Sample
    # Each [d], by encoder fingerprint. They follow from the rest, and any thread may add one.
    vectors: dict[str, np.ndarray] = field(default_factory=dict)
    corrects: tuple[str, ...] = ()  # ids of earlier examples of this object, which now go by this name
    identity: object = None  # its specimen's; tracks end with the process, so it is not saved
    photo: np.ndarray | None = None  # [S, S, 3] bytes

    @classmethod
    def of(cls, specimen: Specimen, name: str) -> "Example":
        """The same points under the same name always get the same id."""
        if specimen.observation.problem:
            raise CloudError(f"cannot teach '{name}': {specimen.observation.problem}")
        sample = sample_of(specimen.observation, MOST_POINTS)
        xyz = sample.xyz.astype(np.float16)  # finer than any sensor, at half the file's size
        rgb = None if sample.rgb is None else sample.rgb.astype(np.float16)
        compact = Sample(xyz, rgb, sample.radius, sample.viewpoint)
        photo = specimen.observation.photo
        small = None if photo is None else _thumbnail(photo)
        return cls("", "", compact, identity=specimen.identity, photo=small).named(name)

    def has_vector(self, key: str, dimension: int) -> bool:
        return key in self.vectors and self.vectors[key].shape == (dimension,)

    def named(self, name: str) -> "Example":
        """The same view as if it had been taught under this name. It corrects no other."""
        spec = ClassSpec(" ".join(name.split()))
        arrays = {"xyz": self.sample.xyz}
        if self.sample.rgb is not None:
            arrays["rgb"] = self.sample.rgb
        id = storage.digest(arrays, f"{spec.key} {self.sample.radius:.4g}")[:_ID_LENGTH]
        return replace(self, id=id, name=spec.name, corrects=())


class TaughtExamples:
    """Examples in the order of their teaching. Every change gives a new collection."""

    def __init__(self, examples: Iterable[Example] = ()) -> None:
        self._by_id = {example.id: example for example in examples}

    def __iter__(self) -> Iterator[Example]:
        return iter(self._by_id.values())

    def __len__(self) -> int:
        return len(self._by_id)

    @property
    def ids(self) -> list[str]:
        return list(self._by_id)

    @cached_property
    def names(self) -> dict[str, str]:
        """The name in force for each id: the example's own, unless a later one corrects it."""
        names = {example.id: example.name for example in self}
        corrections = [example for example in self if example.corrects]
        # Each correction of an object lists all before it, so the longest list is the last word.
        for correction in sorted(corrections, key=lambda example: len(example.corrects)):
            names.update({id: correction.name for id in correction.corrects if id in names})
        return names

    @cached_property
    def keys(self) -> frozenset[str]:
        """The names in force, in the form in which names are compared."""
        return frozenset(map(class_key, set(self.names.values())))

    def added(self, lessons: Iterable[Example]) -> "TaughtExamples":
        """With these as the newest. One that is here already is not doubled, but has the last word again."""
        by_id = dict(self._by_id)
        for lesson in lessons:
            if known := by_id.pop(lesson.id, None):
                lesson = replace(known, identity=lesson.identity or known.identity)
                by_id = {id: _not_correcting(example, {lesson.id}) for id, example in by_id.items()}
            if lesson.identity is not None:
                lesson = _correcting(lesson, by_id.values())
            by_id[lesson.id] = lesson
        if len(by_id) > max(MAX_EXAMPLES, len(self)):
            raise SettingError(f"at most {MAX_EXAMPLES:,} examples can be taught: forget some first")
        return TaughtExamples(by_id.values())

    def joined(self, others: Iterable[Example]) -> "TaughtExamples":
        """With those of the others that are not here yet."""
        new = [example for example in others if example.id not in self._by_id]
        return TaughtExamples([*self, *new]) if new else self

    def without(self, ids: Iterable[str]) -> "TaughtExamples":
        gone = set(ids)
        return TaughtExamples(example for example in self if example.id not in gone)

    def renamed(self, name_or_id: str, name: str) -> "TaughtExamples":
        """With one example, or all that go by a name, under another name and so under new ids.

        If that name is in use, they join its examples, in its spelling.
        """
        chosen = self.find(name_or_id)
        if chosen != [name_or_id.strip()]:
            chosen = [id for id in chosen if class_key(self.names[id]) == class_key(name_or_id)]
        if not chosen:
            raise StorageError(f"no example goes by the name '{name_or_id}' any more: it was corrected")
        others = self.without(chosen).ids
        spellings = {class_key(self.names[id]): self.names[id] for id in others}
        # Those that took their name from a chosen example keep it, now as their own.
        names = {
            id: self.names[id] for each in chosen for id in self._by_id[each].corrects if id in self._by_id
        }
        names |= dict.fromkeys(chosen, spellings.get(class_key(name), name))
        changed = {id: self._by_id[id].named(own) for id, own in names.items()}
        settled = {*changed, *(example.id for example in changed.values())}
        by_id: dict[str, Example] = {}
        for earlier in self:
            example = changed.get(earlier.id) or _not_correcting(earlier, settled)
            by_id.pop(example.id, None)  # one view under both names stays once, in the later place
            by_id[example.id] = example
        return TaughtExamples(by_id.values())

    def find(self, name_or_id: str) -> list[str]:
        """The id itself, or the ids of all examples that go by this name or were taught under it."""
        if name_or_id.strip() in self._by_id:
            return [name_or_id.strip()]
        spellings = {name for name in {e.name for e in self} if class_key(name) == class_key(name_or_id)}
        ids = [e.id for e in self if e.name in spellings or self.names[e.id] in spellings]
        if not ids:
            raise StorageError(f"nothing was taught under the name or id '{name_or_id}'")
        return ids

    def summary(self) -> list[dict[str, Any]]:
        """The id, name and number of points of each example, for JSON."""
        return [{"id": e.id, "name": self.names[e.id], "points": len(e.sample.xyz)} for e in self]


def _thumbnail(photo: np.ndarray) -> np.ndarray:
    kept = np.linspace(0, len(photo) - 1, min(len(photo), _PHOTO_SIDE)).round().astype(int)
    return eight_bits(photo[np.ix_(kept, kept)])


def _correcting(lesson: Example, earlier: Iterable[Example]) -> Example:
    """The lesson as a correction, if its object has been taught under another name."""
    same_object = [example for example in earlier if example.identity is lesson.identity]
    if all(class_key(example.name) == class_key(lesson.name) for example in same_object):
        return lesson
    return replace(lesson, corrects=tuple(example.id for example in same_object))


def _not_correcting(example: Example, ids: Set[str]) -> Example:
    if ids.isdisjoint(example.corrects):
        return example
    return replace(example, corrects=tuple(id for id in example.corrects if id not in ids))
