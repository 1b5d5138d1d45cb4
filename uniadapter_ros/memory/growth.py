"""What a new view changes in a remembered object."""

from dataclasses import replace

import numpy as np

from uniadapter_ros.geometry.pose import Pose
from uniadapter_ros.memory.atlas import Entry
from uniadapter_ros.memory.fit import NESTED, Fit, contact
from uniadapter_ros.memory.glance import Glance
from uniadapter_ros.objects.surface import Surface
from uniadapter_ros.recognition.remembered import Remembered, condensed
from uniadapter_ros.tracking.track import Track

_VIEW_POINTS = 384  # kept of the best view, once other views have added to it
_WORTH_ADDING = 0.95  # share of a view that is known already, above which it adds nothing
_MOST_OF_IT = 0.6  # share of an object that a view must show to correct its place
_FULLER = 1.1  # how much more area a view needs to replace the best
_LEAST_LEFT = 16  # points that an object must keep when it is parted from another


def first_sight(track: Track, glance: Glance) -> Remembered:
    view = glance.surface_of(track.latest)
    return Remembered(
        id=track.spell.id,
        frame=glance.pose.frame,
        stamp=glance.scene.frame.stamp,
        surface=view,
        view=view,
        vantage=glance.vantage,
        in_metres=False,  # until the lead's sighting says so
    )


def start_again(entry: Entry, track: Track, glance: Glance) -> None:
    """The object has moved or changed, so its earlier points and views no longer hold."""
    entry.remembered = first_sight(track, glance)
    entry.areas.clear()
    entry.embedded_area = 0.0
    entry.shortfalls = 0


def add_view(entry: Entry, track: Track, glance: Glance, fit: Fit) -> None:
    """Take in the points of a view that fits."""
    view = glance.surface_of(track.latest)
    remembered = entry.remembered
    if fit.covered >= NESTED and view.area * _FULLER >= remembered.surface.area:
        start_again(entry, track, glance)  # this view alone shows all, and is the newest
        entry.remembered = replace(entry.remembered, views=remembered.views)  # until newer ones come
        entry.areas = dict.fromkeys(remembered.views, 0.0)
        return
    vantage = glance.vantage
    if fit.shift is not None and fit.covered >= _MOST_OF_IT:
        entry.remembered = remembered.moved(Pose(np.eye(3), -fit.shift, remembered.frame))
    elif fit.shift is not None:
        view = view.shifted(fit.shift)
        vantage = None if vantage is None else vantage + fit.shift
    if fit.known < _WORTH_ADDING:
        add_points(entry, view)
    if view.area > _FULLER * remembered.view.area:
        entry.remembered = replace(entry.remembered, view=view.thinned(_VIEW_POINTS), vantage=vantage)


def add_points(entry: Entry, more: Surface) -> None:
    remembered = entry.remembered
    new = np.flatnonzero(~contact(more, remembered.surface, probes=None).near)
    if len(new):
        surface = remembered.surface.joined(more, new)
        entry.remembered = replace(remembered, surface=surface, view=remembered.view.thinned(_VIEW_POINTS))


def take_points(entry: Entry, other: Surface) -> None:
    """Give up what has turned out to be another object."""
    surface = entry.remembered.surface
    left = np.flatnonzero(~contact(surface, other, probes=None).near)
    if _LEAST_LEFT <= len(left) < _WORTH_ADDING * len(surface):
        entry.remembered = replace(entry.remembered, surface=surface.part(left), whole=None)
        entry.embedded_area = 0.0


def add_embeddings(entry: Entry, track: Track) -> bool:
    """Keep each encoder's fullest view of the object. Returns whether one was new."""
    spell = track.spell
    before = entry.remembered
    for views in (spell.lead_views, *spell.slow_views.values()):
        if not views:
            continue
        sighting = views.newest.sighting
        key = sighting.embedding.fingerprint
        remembered = entry.remembered
        area = 0.0 if views.borrowed else sighting.sample.area
        if key in remembered.views and area <= _FULLER * entry.areas.get(key, remembered.view.area):
            continue
        entry.areas[key] = area
        in_metres = sighting.in_metres if views is spell.lead_views else remembered.in_metres
        embeddings = {**remembered.views, key: condensed(sighting.embedding)}
        entry.remembered = replace(remembered, views=embeddings, in_metres=in_metres)
    return entry.remembered is not before
