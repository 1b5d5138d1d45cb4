"""Reading the object memory while frames go on."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from uniadapter_ros.memory.atlas import Entry
from uniadapter_ros.memory.memory import ObjectMemory
from uniadapter_ros.memory.search import best_matches
from uniadapter_ros.prediction import Prediction
from uniadapter_ros.recognition.evidence import Belief
from uniadapter_ros.recognition.recognizer import Recognizer
from uniadapter_ros.recognition.remembered import Remembered
from uniadapter_ros.settings import Settings


@dataclass(frozen=True)
class Listing:
    """The memory under one recognizer. It takes the `step` lock for one object at a time."""

    memory: ObjectMemory
    step: threading.RLock
    settings: Settings
    recognizer: Recognizer

    def __iter__(self) -> Iterator[tuple[Remembered, Belief | None]]:
        """From the longest unseen to the latest."""
        for entry in self._entries():
            yield entry.remembered, self._belief(entry)

    def objects(self) -> list[Prediction]:
        return list(map(self._prediction, self._entries()))

    def near(self, place: np.ndarray, reach: float) -> list[Prediction]:
        """Those that come within about `reach` metres of a [3] place."""
        with self.step:
            entries = self.memory.near(place, reach)
        return list(map(self._prediction, entries))

    def search(self, text: str, limit: int) -> list[Prediction]:
        entries = self._entries()
        objects = [entry.remembered for entry in entries]
        found = best_matches(
            text, objects, lambda n: self._belief(entries[n]), self.recognizer, self.settings
        )
        return [replace(self._prediction(entries[number]), match=match) for number, match in found[:limit]]

    def _entries(self) -> list[Entry]:
        with self.step:
            return self.memory.entries()

    def _belief(self, entry: Entry) -> Belief | None:
        with self.step:
            return entry.listed.of(entry.remembered, self.recognizer)

    def _prediction(self, entry: Entry) -> Prediction:
        return Prediction.remembered(entry.remembered, self._belief(entry), self.settings)
