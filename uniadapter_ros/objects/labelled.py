"""A cloud whose objects upstream has marked, by ids, masks or 2D boxes."""

import numpy as np

from uniadapter_ros.geometry.cloud import Cloud, is_measured
from uniadapter_ros.geometry.pinhole import pinhole_of
from uniadapter_ros.geometry.planes import Plane
from uniadapter_ros.objects.background import without_background
from uniadapter_ros.objects.framed import framed_object, without_shared_points
from uniadapter_ros.objects.gravity import Scenery
from uniadapter_ros.objects.leaks import without_far_parts, without_leaks
from uniadapter_ros.objects.split import Group, in_parts, split
from uniadapter_ros.objects.support import Support
from uniadapter_ros.objects.survey import Survey
from uniadapter_ros.settings import Settings

_SURROUNDINGS = 0.1  # share of a cloud's points that are of no object, from which it may show their support
_LONE = 0.5  # share of a cloud in its only object, whose largest face is then no support
_SPARSEST = 400  # pixels from a mask's first to its last, for each of its own; a sparser one is speckle
_MOST_SUPPORTS = 3


class Labelled:
    """Where it is a camera's picture, its objects are cleaned of what the marks took in by mistake."""

    def __init__(self, cloud: Cloud, settings: Settings) -> None:
        # Regions are read where they lie, which saves a pass over the whole picture.
        self.cloud = cloud = cloud.measured() if cloud.regions is None else cloud
        self._settings = settings
        marked = cloud.ids is not None or cloud.regions is not None
        self._camera = pinhole_of(cloud) if marked else None
        self._boxed = any(region.labels is None for region in cloud.regions or ())
        self._groups = split(cloud, settings)
        if cloud.ids is not None:
            self._groups = without_background(cloud, self._groups, self._camera is not None)
        rest = 1 - sum(len(rows) for _, rows in self._groups) / max(len(cloud), 1)
        surroundings = rest > _SURROUNDINGS or cloud.regions is not None
        self._survey = Survey(cloud.xyz) if surroundings else None
        self.scenery = None
        if len(self._groups) > 1 or rest > 1 - _LONE or cloud.regions is not None:
            self.scenery = Scenery(self._survey or Survey(cloud.xyz), surroundings, self._camera is not None)

    def supports(self, up: np.ndarray) -> list[Support]:
        """The level surfaces that its objects may stand on, largest first."""
        level = self._survey.level(up)[:_MOST_SUPPORTS] if self._survey else []
        return [surface.support for surface in level if surface.support]

    def groups(self, up: np.ndarray) -> list[Group]:
        cloud, camera = self.cloud, self._camera
        planes = [support.plane for support in self.supports(up)]
        if self._boxed and camera and self._survey:  # a box holds so much of a wall that it must go first
            planes = [surface.plane for surface in self._survey.facing(camera.lens.point)]
        groups = [(id, self._cleaned(rows, planes)) for id, rows in self._groups]
        if self._boxed:
            own = without_shared_points([rows for _, rows in groups], len(cloud))
            return [(id, rows) for (id, _), rows in zip(groups, own, strict=True)]
        groups = in_parts(cloud, groups, self._settings)
        if camera and self._settings.remove_strays:
            groups = [(id, without_far_parts(cloud, rows, camera)) for id, rows in groups]
        return groups

    def _cleaned(self, rows: np.ndarray, planes: list[Plane]) -> np.ndarray:
        cloud, camera = self.cloud, self._camera
        if camera and len(rows):
            if self._boxed:
                return framed_object(cloud, rows, camera, planes)
            first, last = cloud.cells_of(rows[[0, -1]])
            if self._settings.remove_strays and last - first < _SPARSEST * len(rows):
                return without_leaks(cloud, rows, camera, planes)
        return rows if cloud.dense else rows[is_measured(cloud.xyz.take(rows, 0))]
