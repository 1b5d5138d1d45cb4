"""Joins the messages of several topics that show one moment, for the node and for bags alike."""

import math
import statistics
from array import array
from collections import deque
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from uniadapter_ros.inputs.decode import stamp_of
from uniadapter_ros.inputs.topics import CALIBRATIONS, REGIONS, Role, Topics, lead_of

# Times are in nanoseconds.
_MILLISECOND = 10**6
_EXACT = _MILLISECOND  # no later message could be a better match
_BRIEF_WAIT = 250 * _MILLISECOND  # for what a frame can do without: its colour, or a nearer stamp
_LONG_WAIT = 10_000 * _MILLISECOND  # for what it cannot, such as depth that DDS must send again
_RECENT = 2_000 * _MILLISECOND  # further apart, two messages tell nothing of each other
_KEPT = 30_000 * _MILLISECOND  # how long an image waits for its mask
_MOST_BYTES = 256 << 20  # of one topic
_MOST_MESSAGES = 2000  # of one topic
_MOST_WAITING = 100  # masks or depth images that lack a partner
_SAME_EXPOSURE = 0.6  # of the time between frames; beyond it, a stamp is that of a neighbouring frame
_GAPS = 5  # that give the time between frames


@dataclass(frozen=True, eq=False)
class Record:
    """A message, and when it was received or recorded, in nanoseconds."""

    topic: str
    time: int
    message: Any

    @property
    def stamp(self) -> int:
        return stamp_of(self.message)


@dataclass(frozen=True)
class Capture:
    """A cloud or a depth image, and the messages that go with it."""

    topics: Topics
    records: dict[Role, Record] = field(default_factory=dict)

    @property
    def points(self) -> Record:
        """The cloud, or the depth image."""
        return self.records.get(Role.CLOUD) or self.records[Role.DEPTH]

    def message(self, role: Role) -> Any | None:
        return self.records[role].message if role in self.records else None


class _Stream:
    """The recent messages of one topic, in order of arrival."""

    def __init__(self, most: int) -> None:
        self.records: deque[Record] = deque()
        self.newest: int | None = None  # the stamp that came last
        self._stamps = array("q")  # of the records
        self._most = most
        self._bytes = 0
        self._gaps: deque[int] = deque(maxlen=_GAPS)

    @property
    def period(self) -> float | None:
        """The usual time between stamps."""
        return statistics.median_low(self._gaps) if self._gaps else None

    def add(self, record: Record) -> None:
        if self.newest is not None and record.stamp > self.newest:
            self._gaps.append(record.stamp - self.newest)
        self.newest = record.stamp
        self.records.append(record)
        self._stamps.append(record.stamp)
        self._bytes += _size(record)
        while len(self.records) > self._most or (self._bytes > _MOST_BYTES and len(self.records) > 1):
            self._drop()

    def nearest(self, stamp: int, within: float) -> Record | None:
        """The record stamped nearest. Of several, as when a bag loops or nothing is stamped, the last."""
        if not self.records:
            return None
        best = self.records[-1 - int(np.abs(np.array(self._stamps)[::-1] - stamp).argmin())]
        return best if abs(best.stamp - stamp) <= within else None

    def in_force(self, stamp: int, within: float) -> Record | None:
        """The CameraInfo of that moment, or else the last to come."""
        return self.nearest(stamp, within) or next(reversed(self.records), None)

    def may_improve(self, best: Record | None, stamp: int) -> bool:
        """Whether a message that is still to come may be nearer to `stamp` than `best`."""
        if self.newest is not None and 0 <= self.newest - stamp < _RECENT:
            return False
        return best is None or abs(best.stamp - stamp) > max(_EXACT, (self.period or 0) / 2)

    def drop_before(self, record: Record) -> None:
        while self.records[0] is not record:
            self._drop()

    def drop_through(self, record: Record) -> None:
        self.drop_before(record)
        self._drop()

    def drop_older(self, time: float) -> None:
        while self.records and self.records[0].time < time:
            self._drop()

    def _drop(self) -> None:
        del self._stamps[0]
        self._bytes -= _size(self.records.popleft())


class Synchroniser:
    """Each mask, or else each depth image or cloud, leads to one capture, in the order in which they came.

    It has no clock: the caller gives the time. Only stamps are compared across topics, so stamps that
    jump back need no care.
    """

    def __init__(self, topics: Topics) -> None:
        self.topics = topics
        self.lead = lead_of(topics)
        self.captured = 0
        self.colourless = 0  # captures in succession that have had to do without their colour image
        self._led = 0
        self._streams = {role: _Stream(_MOST_MESSAGES) for role in topics}
        if self.lead is not Role.CLOUD:
            self._streams[self.lead] = _Stream(_MOST_WAITING)
        self._missed_colour: int | None = None  # the last stamp without one, while colour is not waited for
        self._awaits_colour_info = Role.COLOUR_INFO in topics

    @property
    def lost(self) -> int:
        """How many messages of the lead have been given up, for want of their depth or its CameraInfo."""
        return self._led - self.captured - len(self._streams[self.lead].records)

    def newest(self, role: Role) -> int | None:
        """The stamp that came last on a topic."""
        return self._streams[role].newest

    def add(self, role: Role, record: Record) -> None:
        self._streams[role].add(record)
        if role is self.lead:
            self._led += 1
        missed = self._missed_colour
        if role is Role.COLOUR and missed is not None and abs(record.stamp - missed) <= _BRIEF_WAIT:
            self._missed_colour = None

    def take(self, now: float, tolerance: float) -> list[Capture]:
        """The captures that are complete at `now`. Stamps may differ by `tolerance` seconds."""
        leads = self._streams[self.lead]
        captures = []
        for lead in list(leads.records):
            records = self._needed_by(lead, tolerance * 1e9)
            if records is None:
                continue
            records |= self._colour_for(lead, tolerance * 1e9)
            if now - lead.time < _BRIEF_WAIT and self._may_improve(lead, records):
                break
            self._use(records)
            captures.append(Capture(self.topics, records))
        leads.drop_older(now - _LONG_WAIT)
        for role in self._streams.keys() & CALIBRATIONS.keys():
            self._streams[role].drop_older(now - _KEPT)
        return captures

    def _needed_by(self, lead: Record, tolerance: float) -> dict[Role, Record] | None:
        """The lead with its depth and that one's CameraInfo; None while either is missing."""
        records = {self.lead: lead}
        if self.lead in REGIONS:
            periods = [self._streams[role].period or math.inf for role in (self.lead, Role.DEPTH)]
            within = min(tolerance, _SAME_EXPOSURE * min(periods))
            if not (depth := self._streams[Role.DEPTH].nearest(lead.stamp, within)):
                return None
            records[Role.DEPTH] = depth
        if Role.DEPTH in records:
            if not (info := self._streams[Role.DEPTH_INFO].in_force(lead.stamp, tolerance)):
                return None
            records[Role.DEPTH_INFO] = info
        return records

    def _colour_for(self, lead: Record, tolerance: float) -> dict[Role, Record]:
        records = {}
        infos = self._streams.get(Role.COLOUR_INFO)
        if infos and (info := infos.in_force(lead.stamp, tolerance)):
            records[Role.COLOUR_INFO] = info
        images = self._streams.get(Role.COLOUR)
        image = images.nearest(lead.stamp, tolerance) if images else None
        # Without stamps, the last image would match for ever.
        if image and (lead.stamp or lead.time - image.time < _RECENT):
            records[Role.COLOUR] = image
        return records

    def _may_improve(self, lead: Record, records: dict[Role, Record]) -> bool:
        if self._awaits_colour_info and Role.COLOUR_INFO not in records:
            return True
        awaited = [Role.DEPTH] if self.lead in REGIONS else []
        if Role.COLOUR in self._streams and self._missed_colour is None:
            awaited.append(Role.COLOUR)
        return any(self._streams[role].may_improve(records.get(role), lead.stamp) for role in awaited)

    def _use(self, records: dict[Role, Record]) -> None:
        """Drop what no later capture can need. A colour image may serve several, as in a burst."""
        for role, record in records.items():
            if role is Role.COLOUR:
                self._streams[role].drop_before(record)
            elif role not in CALIBRATIONS.values():
                self._streams[role].drop_through(record)
        self.captured += 1
        self._awaits_colour_info = False
        if Role.COLOUR in records:
            self._missed_colour = None
            self.colourless = 0
        elif Role.COLOUR in self._streams:
            self._missed_colour = records[self.lead].stamp
            self.colourless += 1


def _size(record: Record) -> int:
    return len(getattr(record.message, "data", ()))
