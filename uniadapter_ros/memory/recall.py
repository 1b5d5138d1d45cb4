"""Which of a frame's tracks is which remembered object."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from uniadapter_ros.geometry.pose import Pose
from uniadapter_ros.memory.atlas import Entry
from uniadapter_ros.memory.fit import DRIFT, NESTED, TOUCHING, Fit, box_overlap, fit
from uniadapter_ros.memory.glance import VACATED, Absence, Glance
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
_UNEXPLAINED = 0.4  # share of what a view lacks that may be absent though nothing hides it
_SHORTFALLS = 3  # successive such views from which the part may be all there is
_SURE = 0.6  # confidence from which a view's own label can show it to be another object


class Candidate(NamedTuple):
    """A remembered object near a view, and how the view fits it."""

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
    changed: bool = False  # the entry's object has moved, or is no longer as it was
    short: bool = False  # it shows a part of that object, though nothing hides the rest
    partial: bool = False  # it shows a part, and the rest is out of sight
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
    """The matching of one frame. Places decide; the tracks only vouch for objects that move."""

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
        self._timeout = settings.track_timeout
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
        """Whether it is unclaimed, also by the earlier parts of this frame's burst."""
        return entry.tick != self._glance.tick and self._is_unclaimed(entry)

    def _is_unclaimed(self, entry: Entry) -> bool:
        """Whether it is in the atlas, and none of these tracks has been found to be it."""
        return entry not in self._claimed and self._atlas.get(entry.id) is entry

    def _claim(self, sighted: Sighted, entry: Entry) -> None:
        sighted.entry = entry
        sighted.track.spell.id = entry.id
        self._claimed.add(entry)

    def _still_entry(self, track: Track) -> Entry | None:
        """The track's object, if nothing has changed since they were fitted. A burst may repeat it."""
        bond = self._bonds.get(track)
        if not bond or bond.identity is not track.spell.identity or not self._is_unclaimed(bond.entry):
            return None
        sample = track.latest.sample
        step = np.linalg.norm(self._glance.centre_of(track.latest) - bond.centre)
        still = step < _STILL * sample.radius and abs(sample.size - bond.size) < _STILL_SIZE * bond.size
        in_doubt = bond.entry.missing or 0 < bond.entry.shortfalls < _SHORTFALLS
        return bond.entry if still and track.spell.id == bond.entry.id and not in_doubt else None

    def _candidates(self, track: Track) -> list[Candidate]:
        view = self._glance.surface_of(track.latest)
        vantage = self._glance.vantage
        near = self._atlas.meeting(view.bounds, DRIFT / 2)
        if len(near) > _MOST_CANDIDATES:
            near.sort(key=lambda entry: (entry.missing, -box_overlap(view, entry.remembered.surface)))
        candidates = [Candidate(e, fit(view, vantage, e.remembered)) for e in near[:_MOST_CANDIDATES]]
        for span, jump in self._world.jumps():
            there = self._atlas.at(self._atlas.around(jump.undo(view.centre), view.radius))
            left_behind = [entry for entry in there if entry.placed in span]
            for entry in left_behind[:_MOST_CANDIDATES]:
                carried = fit(view, vantage, entry.remembered.moved(jump))
                if carried.is_plain:
                    candidates.append(Candidate(entry, carried, jump))
        return candidates

    def _consider(self, sighted: Sighted, candidate: Candidate) -> None:
        """Accept a fit, unless the view differs in a way that the sensor's pose does not explain."""
        track = sighted.track
        entry, fit, _ = candidate
        if self._upstream_decides and track.latest.id and track.latest.id != entry.id:
            return
        lacking = self._lacking(candidate)
        short = lacking.plain >= _UNEXPLAINED
        grown = fit.known < NESTED and any(map(self._glance.repeats, entry.seen_from))
        cut_off = fit.lesser_share < _PARTIAL and lacking.unseen < _UNEXPLAINED
        if not self._is_plausible(track, candidate, surprising=short or grown, cut_off=cut_off):
            refused = candidate._replace(fit=fit._replace(conflict=True, same=False))
            sighted.candidates = [refused if each is candidate else each for each in sighted.candidates]
            return
        entry.shortfalls = entry.shortfalls + 1 if short else 0
        sighted.match = candidate
        sighted.changed = grown or (entry.shortfalls >= _SHORTFALLS and self._is_plainer(track, entry))
        sighted.short = short
        sighted.partial = fit.covered < _PARTIAL and self._glance.vantage is not None and not (short or grown)
        self._claim(sighted, entry)

    def _lacking(self, candidate: Candidate) -> Absence:
        """What has become of the part of an object that a view does not show, as shares of that part."""
        entry, fit, jump = candidate
        if fit.covered >= _PARTIAL or jump:
            return Absence(0.0, 0.0, 0.0)
        surface = entry.remembered.surface
        if fit.shift is not None:
            surface = surface.shifted(-fit.shift)
        of_the_whole = self._glance.absence(surface, entry.seen_from)
        return Absence(*(share / (1 - fit.covered) for share in of_the_whole))

    def _is_plausible(self, track: Track, candidate: Candidate, surprising: bool, cut_off: bool) -> bool:
        """A part of an object is often misnamed, so labels have a say only where shapes leave a doubt."""
        entry, fit, _ = candidate
        if surprising and (fit.greater_share < NESTED or fit.lesser_share < TOUCHING):
            return False
        if track.spell.id == entry.id or (cut_off and not surprising and self._glance.vantage is not None):
            return True
        own = track.spell.belief(self._recognizer)
        known = entry.belief(self._recognizer)
        if own is None or known is None:
            return True
        sure = min(own.chances.max(), known.chances.max()) >= _SURE
        return own.support(known.best) >= CONTRADICTED or not (sure or surprising)

    def _is_plainer(self, track: Track, entry: Entry) -> bool:
        """What the view lacks was clutter, or has gone, if the view's label is the surer."""
        known = entry.belief(self._recognizer)
        return known is None or track.spell.confidence >= known.chances.max()

    def _follow(self, sighted: Sighted) -> None:
        """A track that fits nothing has followed its object, seen it replaced, or strayed to a neighbour."""
        track = sighted.track
        bond = self._bonds.get(track)
        if bond and self._is_free(bond.entry):
            if track.spell.id == bond.entry.id and self._has_moved(sighted, bond):
                sighted.changed = True
                bond.entry.seen_from.clear()
                self._claim(sighted, bond.entry)
                return
            seconds_unseen = abs(self._glance.scene.frame.stamp - bond.entry.remembered.stamp) / 1e9
            if seconds_unseen <= self._timeout and self._overlaps(track, bond.entry):
                self.freed.add(bond.entry.id)
        if self._atlas.get(track.spell.id):
            track.spell.id = ""

    def _has_moved(self, sighted: Sighted, bond: Bond) -> bool:
        track = sighted.track
        if any(each.entry is bond.entry and each.fit.recoloured for each in sighted.candidates):
            return False
        if self._glance.vantage is None or bond.identity is track.spell.identity or self._upstream_decides:
            return True
        entry = bond.entry
        absence = self._glance.absence(entry.remembered.surface, entry.seen_from)
        return absence.plain >= VACATED or self._overlaps(track, entry)

    def _overlaps(self, track: Track, entry: Entry) -> bool:
        return box_overlap(self._glance.surface_of(track.latest), entry.remembered.surface) >= _SAME_PLACE


def renumbered(everything: Sequence[Sighted], last_tick: int) -> bool:
    """Whether an object of the sensor's frame before now has the upstream id that another had then."""
    if not last_tick:
        return False
    stayed = [(each.entry, each.track) for each in everything if each.entry and each.entry.tick == last_tick]
    before = {entry.upstream_id for entry, _ in stayed}
    return any(track.latest.id != entry.upstream_id and track.latest.id in before for entry, track in stayed)


def _rank(sighted: Sighted, candidate: Candidate) -> tuple[bool, float]:
    """The best fit first. A missing object is recalled only where no listed one fits."""
    loyalty = _LOYALTY if candidate.entry.id == sighted.track.spell.id else 0.0
    return candidate.entry.missing, -(candidate.fit.score + loyalty)
