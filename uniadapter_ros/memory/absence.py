"""Looking for remembered objects that should be in view, and are not."""

import numpy as np

from uniadapter_ros.memory.atlas import Atlas, Entry
from uniadapter_ros.memory.glance import VACATED, Glance

PERIOD = 0.45  # seconds between two checks by one sensor

_MOST_CHECKED = 5  # objects at a time, besides those that the last check missed
_MOST_CONSIDERED = 512
_SEEN_THROUGH = 2  # successive checks that show an object gone, where the sensor sees what lay behind it
_UNSEEN = 4  # and where it only reports nothing there, as a segmenter that misses an object also does
_UNSEEN_SECONDS = 2.0


def gone(atlas: Atlas, glance: Glance, seconds: float) -> list[Entry]:
    """The objects that this check, with those before it, shows to have gone."""
    found = []
    for entry in _due(atlas, glance):
        entry.checked = glance.tick
        passed, plain, _ = glance.absence(entry.remembered.surface, entry.seen_from)
        if plain < VACATED:
            entry.absences = 0
            continue
        if not entry.absences or seconds < entry.absent_since:
            entry.absent_since = seconds
        entry.absences += 1
        long_unseen = entry.absences >= _UNSEEN and seconds - entry.absent_since >= _UNSEEN_SECONDS
        if long_unseen or (passed >= VACATED and entry.absences >= _SEEN_THROUGH):
            found.append(entry)
    return found


def _due(atlas: Atlas, glance: Glance) -> list[Entry]:
    """Those in the field of view that were not seen: suspects first, then the longest unchecked."""
    if glance.vantage is None:
        return []
    glance.survey()
    slots = atlas.around(glance.vantage, glance.field.reach)
    if len(slots) > _MOST_CONSIDERED:
        slots = np.random.default_rng(glance.tick).choice(slots, _MOST_CONSIDERED, replace=False)
    in_view = atlas.at(slots[glance.field.holds(glance.pose.undo(atlas.middles(slots)))])
    unseen = [entry for entry in in_view if entry.tick < glance.tick and not entry.missing]
    suspects = [entry for entry in unseen if entry.absences]
    others = sorted((entry for entry in unseen if not entry.absences), key=lambda entry: entry.checked)
    return suspects + others[:_MOST_CHECKED]
