"""How well ids stay with physical objects, and how each object is named in the end."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from uniadapter_ros.evaluation.census import Visit
from uniadapter_ros.evaluation.metrics import percent
from uniadapter_ros.vocabulary.classes import class_key

OBJECT_COLUMNS = ("object", "truth", "label", "id", "ids", "sightings", "right", "accuracy")


@dataclass
class _Tally:
    """Of one physical object."""

    name: str = ""
    ids: Counter[str] = field(default_factory=Counter)
    later_ids: set[str] = field(default_factory=set)
    right: int = 0


class Identities:
    """Which ids each physical object had. It grows with the objects and the ids alone."""

    def __init__(self, classes: Iterable[str]) -> None:
        """Only objects of these classes count towards accuracy."""
        self._classes = {class_key(name) for name in classes}
        self._tallies: defaultdict[str, _Tally] = defaultdict(_Tally)
        self._last_labels: dict[str, str] = {}
        self._returns = 0
        self._recognised = 0  # returns with an id that the object had before

    def add(self, instance: str, name: str, id: str, label: str, visit: Visit) -> None:
        """A sighting of a physical object with this true name, and the id and label that it was given."""
        tally = self._tallies[instance]
        if visit.returned:
            self._returns += 1
            if id in tally.ids:
                self._recognised += 1
        if visit.later:
            tally.later_ids.add(id)
        if class_key(label) == class_key(name):
            tally.right += 1
        tally.name = name
        tally.ids[id] += 1
        self._last_labels[id] = label

    def summary(self, remembered: Mapping[str, str] | None) -> dict[str, Any]:
        """`remembered` has the label of each id in the memory; None if there was no memory."""
        objects = [self._row(instance, remembered or {}) for instance in self._tallies]
        scored = [each for each in objects if each["accuracy"] is not None]
        right = [each for each in scored if class_key(each["label"]) == class_key(each["truth"])]
        owners = Counter(id for tally in self._tallies.values() for id in tally.ids)
        shared = [id for id, count in owners.items() if count > 1]
        later = [len(tally.later_ids) for tally in self._tallies.values() if tally.later_ids]
        summary = {
            "count": len(objects),
            "scored": len(scored),
            "right": len(right),
            "accuracy": percent(len(right), len(scored)),
            "ids": len(owners),
            "ids_an_object": fmean(each["ids"] for each in objects),
            "revisited": len(later),
            "later_ids_an_object": fmean(later) if later else None,
            "returns": self._returns,
            "returns_recognised": self._recognised,
            "ids_on_several": len(shared),
            "shared_ids": percent(len(shared), len(owners)),
            "remembered": None,
            "remembered_with_truth": None,
            "objects": objects,
        }
        if remembered is not None:
            summary["remembered"] = len(remembered)
            summary["remembered_with_truth"] = len(owners.keys() & remembered.keys())
        return summary

    def _row(self, instance: str, remembered: Mapping[str, str]) -> dict[str, Any]:
        """The final label is that of its commonest id that is remembered, or else that id's last."""
        tally = self._tallies[instance]
        id = max(tally.ids, key=lambda id: (id in remembered, tally.ids[id]))
        scored = class_key(tally.name) in self._classes
        return {
            "object": instance,
            "truth": tally.name,
            "label": remembered.get(id, self._last_labels[id]),
            "id": id,
            "ids": len(tally.ids),
            "sightings": tally.ids.total(),
            "right": tally.right,
            "accuracy": percent(tally.right, tally.ids.total()) if scored else None,
        }
