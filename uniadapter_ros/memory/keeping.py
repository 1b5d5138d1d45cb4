"""Putting what one frame shows into the atlas."""

from collections.abc import MutableMapping, Sequence
from dataclasses import replace

from uniadapter_ros.memory import growth, neighbours
from uniadapter_ros.memory.atlas import Entry
from uniadapter_ros.memory.fit import NESTED
from uniadapter_ros.memory.glance import Glance
from uniadapter_ros.memory.recall import Bond, Sighted
from uniadapter_ros.memory.world import World
from uniadapter_ros.tracking.track import Track

_POSES_KEPT = 8


def keep(
    everything: Sequence[Sighted], glance: Glance, world: World, bonds: MutableMapping[Track, Bond]
) -> bool:
    """Remember a frame's tracks, which have their ids by now. Returns whether a listing would change."""
    changed = False
    entries = {}
    for sighted in everything:
        if sighted.entry:
            entries[sighted] = sighted.entry
            changed |= _take_view(sighted, sighted.entry, glance, world)
        elif _is_an_object(sighted, everything):
            entries[sighted] = Entry(growth.first_sight(sighted.track, glance))
            world.atlas.add(entries[sighted])
            changed = True
    seen = set(entries.values())
    for sighted, entry in entries.items():
        match = sighted.match
        if match and not match.jump and match.fit.is_plain:
            world.refute(entry)
        for other in neighbours.settle(sighted, entry, glance, seen):
            if world.atlas.get(other.id) is other:
                world.atlas.place(other)
                changed = True
        changed |= growth.add_embeddings(entry, sighted.track)
        _note_seen(entry, sighted.track, glance)
        world.atlas.touch(entry)
        if not sighted.still:
            world.atlas.place(entry)
            bonds[sighted.track] = Bond.of(sighted, entry, glance)
            _note_pose(entry, glance)
    return changed


def _take_view(sighted: Sighted, entry: Entry, glance: Glance, world: World) -> bool:
    """Returns whether the object has changed, or is back."""
    before = entry.remembered
    match = sighted.match
    if match and match.jump:
        world.confirm(entry, match.fit.shift, glance.tick)
    if not sighted.track.latest.problem:
        if sighted.changed:
            growth.start_again(entry, sighted.track, glance)
        elif match and not sighted.short:
            growth.add_view(entry, sighted.track, glance, match.fit)
    return entry.remembered is not before or entry.missing


def _note_seen(entry: Entry, track: Track, glance: Glance) -> None:
    entry.remembered = replace(entry.remembered, stamp=glance.scene.frame.stamp)
    entry.missing = False
    entry.tick = glance.tick
    entry.placed = glance.tick
    entry.upstream_id = track.latest.id
    entry.absences = 0


def _note_pose(entry: Entry, glance: Glance) -> None:
    if glance.vantage is not None and not any(map(glance.repeats, entry.seen_from)):
        entry.seen_from = [*entry.seen_from[1 - _POSES_KEPT :], glance.pose]


def _is_an_object(new: Sighted, everything: Sequence[Sighted]) -> bool:
    """Whether to remember it: not if it cannot be named, or is cut off from the rest of its upstream id."""
    if new.track.latest.problem:
        return False
    wholes = {candidate.entry for candidate in new.candidates if candidate.fit.known >= NESTED}
    if not (wholes and _source(new)):
        return True
    return wholes.isdisjoint(each.entry for each in everything if _source(each) == _source(new))


def _source(sighted: Sighted) -> str:
    """Its upstream id, before far-apart pieces of that were numbered."""
    return (sighted.track.latest.id or "").partition("_")[0]
