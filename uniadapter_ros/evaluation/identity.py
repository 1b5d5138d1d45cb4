"""How well ids stay with physical objects, and how each object is named in the end."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping
from typing import Any

from uniadapter_ros.vocabulary.classes import class_key


class Identities:
    """A tally of which id each sighting of each physical object had."""

    def __init__(self) -> None:
        self._ids: defaultdict[Hashable, Counter[str]] = defaultdict(Counter)
        self._later_ids: defaultdict[Hashable, set[str]] = defaultdict(set)
        self._names: dict[Hashable, str] = {}
        self._hits: Counter[Hashable] = Counter()
        self._last_labels: dict[str, str] = {}

    def add(self, thing: Hashable, name: str, id: str, label: str, later: bool) -> None:
        """A sighting of `thing`, whose true name this is. `later` marks the second half of the run."""
        self._ids[thing][id] += 1
        if later:
            self._later_ids[thing].add(id)
        self._names[thing] = class_key(name)
        self._hits[thing] += class_key(label) == class_key(name)
        self._last_labels[id] = label

    def summary(self, remembered: Mapping[str, str] | None) -> dict[str, Any]:
        """`remembered` has the label of each id in the memory; None if there was no fixed frame.

        An object's final label is that of its commonest id that is remembered, or else that id's last.
        """
        owners = Counter(id for ids in self._ids.values() for id in ids)
        objects: list[dict[str, Any]] = []
        for thing, ids in self._ids.items():
            id = max(ids, key=lambda id: (id in (remembered or ()), ids[id]))
            objects.append(
                {
                    "object": str(thing),
                    "truth": self._names[thing],
                    "label": class_key((remembered or {}).get(id, self._last_labels[id])),
                    "ids": len(ids),
                    "sightings": ids.total(),
                    "accuracy": 100 * self._hits[thing] / ids.total(),
                }
            )
        count = len(objects)
        later = [len(ids) for ids in self._later_ids.values()]
        return {
            "count": count,
            "ids_an_object": sum(each["ids"] for each in objects) / count,
            "later_ids_an_object": sum(later) / len(later) if later else None,
            "shared_ids": 100 * sum(things > 1 for things in owners.values()) / len(owners),
            "remembered": None if remembered is None else len(remembered),
            "accuracy": 100 * sum(each["label"] == each["truth"] for each in objects) / count,
            "objects": objects,
        }

    def __bool__(self) -> bool:
        return bool(self._ids)
