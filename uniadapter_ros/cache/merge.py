"""Several robots' caches as one."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from itertools import count
from pathlib import Path

from scipy.spatial import cKDTree

from uniadapter_ros.adapters.base import AdapterState
from uniadapter_ros.adapters.prototypes import condense
from uniadapter_ros.cache.claim import Claim
from uniadapter_ros.cache.contents import Contents
from uniadapter_ros.cache.file import CacheFile, read
from uniadapter_ros.errors import StorageError
from uniadapter_ros.recognition.learned import Learned
from uniadapter_ros.recognition.remembered import Remembered

_SAME_PLACE = 0.5  # radii between the centres of two robots' memories of one object


def merge_files(paths: Sequence[Path], output: Path, per_class: int) -> Contents:
    """Write the merge of these files. `output` may be one of them, but no other file that exists."""
    file = CacheFile(output)
    with Claim(output):
        if output.exists() and not any(path.exists() and output.samefile(path) for path in paths):
            raise StorageError(f"{output} exists: list it among the files to merge, or choose another name")
        file.accept(file.digest())
        merged = merge([read(path) for path in paths], per_class)
        file.write(merged)
    return merged


def merge(caches: Sequence[Contents], per_class: int) -> Contents:
    """Every example and remembered object, and for each encoder at most `per_class` prototypes a class."""
    for number, cache in enumerate(caches):
        others = [*caches[:number], *caches[number + 1 :]]
        if others and not any(cache.shares_an_encoder(other) for other in others):
            raise StorageError(
                f"cannot merge caches of different encoders: {cache.owners} and {others[0].owners}"
            )
    learned = dict(caches[0].learned)
    examples = caches[0].examples
    for cache in caches[1:]:
        examples = examples.joined(cache.examples)
        for fingerprint, theirs in cache.learned.items():
            if fingerprint in learned:
                theirs = _joined(learned[fingerprint], theirs)
            learned[fingerprint] = theirs
    condensed = {key: _condensed(each, per_class) for key, each in learned.items()}
    return Contents(condensed, examples, objects=reduce(_all_objects, (cache.objects for cache in caches)))


def _all_objects(ours: tuple[Remembered, ...], theirs: tuple[Remembered, ...]) -> tuple[Remembered, ...]:
    """Ours, and those of theirs that stand elsewhere, under new ids where theirs are taken."""
    if not ours:
        return theirs
    places = cKDTree([each.surface.centre for each in ours])
    ids = {each.id for each in ours}
    taken = ids | {each.id for each in theirs}
    free = (id for id in map(str, count()) if id not in taken)
    new = []
    for each in theirs:
        distance, nearest = places.query(each.surface.centre)
        twin = ours[nearest]
        if twin.frame != each.frame or distance > _SAME_PLACE * min(twin.surface.radius, each.surface.radius):
            if each.id in ids:
                each = replace(each, id=next(free))
            new.append(each)
    return (*ours, *new)


def _has_prototypes(state: AdapterState) -> bool:
    return "counts" in state.rows


def _joined(ours: Learned, theirs: Learned) -> Learned:
    """What one encoder learned on two robots. A method with no prototypes keeps the first state it has."""
    for adapter, state in theirs.states.items():
        if _has_prototypes(state) or adapter not in ours.states:
            ours = ours.with_state(adapter, theirs.classes, state, keep=True)
    return ours


def _condensed(learned: Learned, per_class: int) -> Learned:
    states = {
        adapter: condense(state, per_class) if _has_prototypes(state) else state
        for adapter, state in learned.states.items()
    }
    return replace(learned, states=states)
