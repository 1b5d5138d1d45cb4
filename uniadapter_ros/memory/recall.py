"""Which of a frame's tracks is which remembered object."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from uniadapter_ros.geometry.pose import Pose
from uniadapter_ros.memory.atlas import Entry
from uniadapter_ros.memory.fit import DRIFT, Fit, box_overlap, fit
from uniadapter_ros.memory.glance import VACATED, Glance
from uniadapter_ros.memory.world import World
from uniadapter_ros.recognition.recognizer import Recognizer
from uniadapter_ros.settings import Settings
from uniadapter_ros.tracking.spell import CONTRADICTED
from uniadapter_ros.tracking.track import Track

_STILL = 0.05  # radii by which a view's centre may move, and
_STILL_SIZE = 0.03  # the share by which its size may change, before it is fitted again
_MOST_CANDIDATES = 6  # for one view
_LOYALTY = 0.1  # added to the score of the object that a track has been so far
_SAME_PLACE = 0.2  # overlap of the boxes of a moving object from one frame to the next
_PARTIAL = 0.8  # share of an object below which a view is a part of it
_UNEXPLAINED = 0.25  # share of an object that may be absent though nothing hides it
_SURE = 0.6  # confidence from which a view's own label can show it to be another object


class Candidate(NamedTuple):
    entry: Entry
    fit: Fit
    jump: Pose | None = None  # it fits only if it is carried over this jump of the frame


@dataclass(eq=False)
class Sighted:
    """A track in this frame, and what the memory makes of it. With no entry, it is a new object."""

    track: Track
    entry: Entry | None = None
    still: bool = False  # it is as it was when it was last fitted
    match: Candidate | None = None  # or it fits the entry where that stands
    moved: bool = False  # or the track has followed the entry's object to another place
    partial: bool = False  # it shows a part of the entry's object, and the rest is out of sight
    candidates: list[Candidate] = field(default_factory=list)


class Bond(NamedTuple):
    """What a track was last found to be, and the view that showed it."""

    entry: Entry
    identity: object
    centre: np.ndarray
    size: float
    partial: bool

    @classmethod
    def of(cls, sighted: Sighted, entry: Entry, glance: Glance) -> "Bond":
        latest = sighted.track.latest
        identity = sighted.track.spell.identity
        return cls(entry, identity, glance.centre_of(latest), latest.sample.size, sighted.partial)


class Recall:
    """Of one frame. Places decide; the tracks only vouch for objects that move."""

    def __init__(
        self,
        glance: Glance,
        world: World,
        bonds: Mapping[Track, Bond],
        recognizer: Recognizer,
        settings: Settings,
    ) -> None:
        self.freed: set[str] = set()  # ids of objects that gave way to another under the eyes of their track
        self._glance = glance
        self._world = world
        self._atlas = world.atlas
        self._bonds = bonds
        self._recognizer = recognizer
        self._upstream_decides = settings.track_ids == "upstream"
        self._claimed: set[Entry] = set()

    def of(self, tracks: Sequence[Track]) -> list[Sighted]:
        """Each track gets the id of its object, or loses one that is another object's."""
        everything = [Sighted(track) for track in tracks if track.latest.sample.spacing]
        for sighted in everything:
            if entry := self._still_entry(sighted.track):
                sighted.still = True
                self._claim(sighted, entry)
            else:
                sighted.candidates = self._candidates(sighted.track)
        offers = [(sighted, each) for sighted in everything for each in sighted.candidates if each.fit.same]
        for sighted, candidate in sorted(offers, key=lambda offer: _rank(*offer)):
            if sighted.entry is None and self._is_free(candidate.entry):
                self._consider(sighted, candidate)
        for sighted in everything:
            if sighted.entry is None:
                self._follow(sighted)
        return everything

    def _is_free(self, entry: Entry) -> bool:
        """The first part of a burst may have claimed it, in this same frame."""
        claimed = entry in self._claimed or entry.tick == self._glance.tick
        return not claimed and self._atlas.get(entry.id) is entry

    def _claim(self, sighted: Sighted, entry: Entry) -> None:
        sighted.entry = entry
        sighted.track.spell.id = entry.id
        self._claimed.add(entry)

    def _still_entry(self, track: Track) -> Entry | None:
        bond = self._bonds.get(track)
        if not bond or bond.identity is not track.spell.identity or not self._is_free(bond.entry):
            return None
        sample = track.latest.sample
        step = np.linalg.norm(self._glance.centre_of(track.latest) - bond.centre)
        still = step < _STILL * sample.radius and abs(sample.size - bond.size) < _STILL_SIZE * bond.size
        return bond.entry if still and track.spell.id == bond.entry.id and not bond.entry.missing else None

    def _candidates(self, track: Track) -> list[Candidate]:
        view = self._glance.surface_of(track.latest)
        vantage = self._glance.vantage
        near = self._atlas.meeting(view.bounds, DRIFT / 2)
        if len(near) > _MOST_CANDIDATES:
            near.sort(key=lambda entry: (entry.missing, -box_overlap(view, entry.remembered.surface)))
        candidates = [Candidate(e, fit(view, vantage, e.remembered)) for e in near[:_MOST_CANDIDATES]]
        for span, jump in self._world.jumps():
            place = jump.undo(view.centre)
            behind = [
                e for e in self._atlas.meeting(np.array([place, place]), view.radius) if e.placed in span
            ]
            for entry in behind[:_MOST_CANDIDATES]:
                carried = fit(view, vantage, entry.remembered.moved(jump))
                if carried.is_plain:
                    candidates.append(Candidate(entry, carried, jump))
        return candidates

    def _consider(self, sighted: Sighted, candidate: Candidate) -> None:
        """Accept a fit, unless the view would have shown the object, and plainly shows something else."""
        track, entry = sighted.track, candidate.entry
        if self._upstream_decides and track.latest.id and track.latest.id != entry.id:
            return
        partial = candidate.fit.covered < _PARTIAL
        if partial and not candidate.jump:
            _, absent = self._glance.absence(entry.remembered.surface, entry.vantages)
            partial = self._glance.vantage is not None and absent < _UNEXPLAINED
        unseen_rest = partial or (self._glance.vantage is None and candidate.fit.covered < _PARTIAL)
        if not unseen_rest and track.spell.id != entry.id and self._contradicts(track, entry):
            sighted.candidates.remove(candidate)
            sighted.candidates.append(
                candidate._replace(fit=candidate.fit._replace(conflict=True, same=False))
            )
            return
        sighted.match = candidate
        sighted.partial = partial
        self._claim(sighted, entry)

    def _contradicts(self, track: Track, entry: Entry) -> bool:
        own = track.spell.belief(self._recognizer)
        known = entry.belief(self._recognizer)
        if own is None or known is None or min(own.chances.max(), known.chances.max()) < _SURE:
            return False
        return own.support(known.best) < CONTRADICTED

    def _follow(self, sighted: Sighted) -> None:
        """A track that fits nothing has followed its object, seen it replaced, or strayed to a neighbour."""
        track = sighted.track
        bond = self._bonds.get(track)
        if bond and self._is_free(bond.entry):
            if track.spell.id == bond.entry.id and self._has_moved(track, bond):
                sighted.moved = True
                self._claim(sighted, bond.entry)
                return
            if self._overlaps(track, bond.entry):
                self.freed.add(bond.entry.id)
        if self._atlas.get(track.spell.id):
            track.spell.id = ""

    def _has_moved(self, track: Track, bond: Bond) -> bool:
        if self._glance.vantage is None or bond.identity is track.spell.identity or self._upstream_decides:
            return True
        entry = bond.entry
        _, absent = self._glance.absence(entry.remembered.surface, entry.vantages)
        return absent >= VACATED or self._overlaps(track, entry)

    def _overlaps(self, track: Track, entry: Entry) -> bool:
        return box_overlap(self._glance.surface_of(track.latest), entry.remembered.surface) >= _SAME_PLACE


def renumbered(everything: Sequence[Sighted], last_tick: int) -> bool:
    """Whether an object of the sensor's frame before now has the upstream id that another had then."""
    stayed = [
        (each.entry, each.track) for each in everything if each.entry and each.entry.tick == last_tick > 0
    ]
    before = {entry.upstream_id for entry, _ in stayed}
    return any(track.latest.id != entry.upstream_id and track.latest.id in before for entry, track in stayed)


def _rank(sighted: Sighted, candidate: Candidate) -> tuple[bool, float]:
    """The best fit first. A missing object is recalled only where no listed one fits."""
    loyalty = _LOYALTY * (candidate.entry.id == sighted.track.spell.id)
    return candidate.entry.missing, -(candidate.fit.score + loyalty)
