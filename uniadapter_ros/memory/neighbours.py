"""What a view says about the remembered objects beside the one that it shows."""

from collections.abc import Collection

from uniadapter_ros.memory import growth
from uniadapter_ros.memory.atlas import Entry
from uniadapter_ros.memory.fit import Fit, box_overlap
from uniadapter_ros.memory.glance import VACATED, Glance
from uniadapter_ros.memory.recall import Sighted
from uniadapter_ros.objects.surface import Surface

_DISPLACING = 0.15  # overlap of two boxes from which one object may have taken another's place
_MOST_APART = 20  # frames of being seen as two that count towards keeping neighbours apart
_SHOWN = 0.5  # share of a neighbour that a view must show for the two to be one


def settle(sighted: Sighted, entry: Entry, glance: Glance, seen: Collection[Entry]) -> list[Entry]:
    """Join, part or displace its neighbours. `seen` are all that this frame shows. Returns those changed."""
    if not sighted.candidates or sighted.track.latest.problem:
        return []
    view = glance.surface_of(sighted.track.latest)
    is_new = sighted.match is None or entry.missing
    changed = []
    for other, fit, jump in sighted.candidates:
        if other is entry or other.missing or jump:
            continue
        if other in seen:
            if fit.same:
                _part(entry, other, view, is_new)
                changed.append(other)
        elif not fit.same and (fit.conflict or is_new) and _displaces(view, other, fit, glance):
            other.missing = True
            changed.append(other)
        elif fit.same and fit.covered >= _SHOWN and _join(entry, other, fit):
            changed.append(other)
    return changed


def _displaces(view: Surface, other: Entry, fit: Fit, glance: Glance) -> bool:
    """A view of something in the other's place shows that no wall hides that place."""
    surface = other.remembered.surface
    if box_overlap(view, surface) < _DISPLACING:
        return False
    return fit.conflict or glance.absence(surface, other.seen_from).unseen >= VACATED


def _part(entry: Entry, other: Entry, view: Surface, is_new: bool) -> None:
    """The segmenter shows two objects where one view might have fitted either."""
    count = min(entry.apart[other.id] + 1, _MOST_APART)
    entry.apart[other.id] = count
    other.apart[entry.id] = count
    if is_new:
        growth.take_points(other, view)


def _join(entry: Entry, other: Entry, fit: Fit) -> bool:
    """Make the other a part of this one, unless they have more often been seen as two."""
    if entry.apart[other.id]:
        entry.apart[other.id] -= 1
        other.apart[entry.id] = entry.apart[other.id]
        return False
    if fit.shift is None:  # or else it is a misplaced copy
        growth.add_points(entry, other.remembered.surface)
    other.missing = True
    return True
