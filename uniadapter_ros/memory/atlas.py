"""The remembered objects of one fixed frame, found by id or by place."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from weakref import ref

import numpy as np

from uniadapter_ros.geometry.pose import Pose
from uniadapter_ros.recognition.evidence import Belief
from uniadapter_ros.recognition.recognizer import Recognizer
from uniadapter_ros.recognition.remembered import Remembered

_FIRST_SLOTS = 256


class KeptBelief:
    """A remembered object's belief, worked out again only when the recognizer or its embeddings change."""

    def __init__(self) -> None:
        self._belief: Belief | None = None
        self._grounds: tuple[object, ...] = ()

    def of(self, remembered: Remembered, recognizer: Recognizer) -> Belief | None:
        grounds = ref(recognizer), remembered.whole, *remembered.views.values()
        if grounds != self._grounds:
            self._belief = remembered.belief(recognizer)
            self._grounds = grounds
        return self._belief


@dataclass(eq=False)
class Entry:
    """A remembered object, and what is known of it only while the process runs."""

    remembered: Remembered
    slot: int = -1  # in its atlas
    missing: bool = False  # it is not listed, but takes its id back if it is seen there again
    tick: int = 0  # the frame in which it was last seen; 0 if not since it was loaded
    upstream_id: str | None = None  # that it had then
    placed: int = 0  # the frame as of which its place holds
    seen_from: list[Pose] = field(default_factory=list)  # the sensors' latest poses
    shortfalls: int = 0  # successive views that lacked a part of it, though nothing hid that
    areas: dict[str, float] = field(default_factory=dict)  # of the view behind each of `remembered.views`
    embedded_area: float = 0.0  # of the points behind `remembered.whole`
    apart: Counter[str] = field(default_factory=Counter)  # by id: frames in which a neighbour was another
    checked: int = 0  # the frame in which it was last looked for
    absences: int = 0  # successive checks that did not find it
    absent_since: float = 0.0
    # Adapters change, so a belief depends on when it is worked out. A listing must not sway the frames' own.
    believed: KeptBelief = field(default_factory=KeptBelief)
    listed: KeptBelief = field(default_factory=KeptBelief)

    @property
    def id(self) -> str:
        return self.remembered.id

    def belief(self, recognizer: Recognizer) -> Belief | None:
        return self.believed.of(self.remembered, recognizer)


class Atlas:
    """The entries of one fixed frame. They iterate from the longest unseen to the latest."""

    def __init__(self) -> None:
        self._by_id: dict[str, Entry] = {}
        self._by_slot: dict[int, Entry] = {}
        self._free: list[int] = []
        self._bounds = np.full((2, 3, _FIRST_SLOTS), np.nan)  # NaN in a free slot, so that nothing meets it

    def __len__(self) -> int:
        return len(self._by_id)

    def __iter__(self) -> Iterator[Entry]:
        return iter(self._by_id.values())

    @property
    def longest_unseen(self) -> Entry:
        return next(iter(self))

    def get(self, id: str) -> Entry | None:
        return self._by_id.get(id)

    def add(self, entry: Entry) -> None:
        """Add an entry, in place of any that has its id."""
        if holder := self.get(entry.id):
            self.remove(holder)
        entry.slot = self._free.pop() if self._free else len(self._by_slot)
        if entry.slot == self._bounds.shape[2]:
            self._bounds = np.concatenate([self._bounds, np.full_like(self._bounds, np.nan)], 2)
        self._by_slot[entry.slot] = entry
        self._by_id[entry.id] = entry
        self.place(entry)

    def touch(self, entry: Entry) -> None:
        """Note that it has just been seen."""
        self._by_id[entry.id] = self._by_id.pop(entry.id)

    def place(self, entry: Entry) -> None:
        """Note where it now is."""
        self._bounds[..., entry.slot] = entry.remembered.surface.bounds

    def remove(self, entry: Entry) -> None:
        del self._by_id[entry.id]
        del self._by_slot[entry.slot]
        self._bounds[..., entry.slot] = np.nan
        self._free.append(entry.slot)

    def meeting(self, bounds: np.ndarray, margin: float) -> list[Entry]:
        """Those whose bounds come within `margin` of these [2, 3] bounds."""
        return self.at(self._slots_meeting(bounds[0] - margin, bounds[1] + margin))

    def around(self, place: np.ndarray, reach: float) -> np.ndarray:
        """The slots of those within about `reach` of a place."""
        return self._slots_meeting(place - reach, place + reach)

    def middles(self, slots: np.ndarray) -> np.ndarray:
        """The [n, 3] middles of the bounds in these slots."""
        return self._bounds[..., slots].mean(0).T

    def at(self, slots: np.ndarray) -> list[Entry]:
        return [self._by_slot[slot] for slot in slots.tolist()]

    def _slots_meeting(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        lows, highs = self._bounds
        slots = np.flatnonzero((lows[0] <= high[0]) & (highs[0] >= low[0]))
        inside = (lows[1:, slots] <= high[1:, None]) & (highs[1:, slots] >= low[1:, None])
        return slots[inside.all(0)]
