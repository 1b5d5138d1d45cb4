"""A cloud whose objects upstream has marked, by ids, masks or 2D boxes."""

import numpy as np

from uniadapter_ros.geometry.cloud import Cloud, is_measured
from uniadapter_ros.geometry.pinhole import Pinhole, pinhole_of
from uniadapter_ros.geometry.planes import Plane
from uniadapter_ros.objects.background import background_hint, scene_hint, without_background
from uniadapter_ros.objects.framed import framed_object, without_shared_points
from uniadapter_ros.objects.gravity import Scenery
from uniadapter_ros.objects.leaks import without_far_parts, without_leaks
from uniadapter_ros.objects.split import Group, has_parts, numbered, parts_of, split
from uniadapter_ros.objects.support import Support
from uniadapter_ros.objects.survey import Survey
from uniadapter_ros.settings import Settings

_SURROUNDINGS = 0.1  # share of a cloud's points that are of no object, from which it may show their support
_LONE = 0.5  # share of a cloud in its only object, whose largest face is then no support
_SPARSEST = 80  # pixels of a mask's bounding rectangle, for each of its own; a sparser one is speckle
_LEAK = 0.3  # share of a part that cleaning must leave
_MOST_SUPPORTS = 3


class Labelled:
    """A marked cloud. In a camera's picture, objects are cleaned of what the marks took in by mistake."""

    def __init__(self, cloud: Cloud, settings: Settings) -> None:
        # Regions are read where they lie, which saves a pass over the whole picture.
        if cloud.regions is None:
            cloud = cloud.measured()
        self.cloud = cloud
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
        if not self._survey:
            return []
        level = self._survey.level(up)[:_MOST_SUPPORTS]
        return [surface.support for surface in level if surface.support]

    def groups(self, up: np.ndarray) -> list[Group]:
        """The id and rows of each object."""
        cloud = self.cloud
        camera = self._camera
        if camera and self._survey and self._boxed:
            # A box holds so much of a wall that walls must go as the support does.
            planes = [surface.plane for surface in self._survey.facing(camera.lens.point)]
            objects = [framed_object(cloud, rows, camera, planes) for _, rows in self._groups]
            ids = [id for id, _ in self._groups]
            return list(zip(ids, without_shared_points(objects, len(cloud)), strict=True))
        if camera and self._settings.remove_strays:
            planes = [support.plane for support in self.supports(up)]
            return [part for id, rows in self._groups for part in self._cleaned(id, rows, camera, planes)]
        return [part for id, rows in self._groups for part in self._parts(id, self._measured(rows))]

    def hint(self, up: np.ndarray) -> str:
        """What seems to be wrong with it, if anything."""
        if self.cloud.ids is None and self.cloud.regions is None:
            return scene_hint(self.cloud, up)
        return background_hint(self.cloud, self._groups)

    def _cleaned(self, id: str | None, rows: np.ndarray, camera: Pinhole, planes: list[Plane]) -> list[Group]:
        cloud = self.cloud
        if not len(rows) or np.prod(cloud.extent_of(rows)) > _SPARSEST * len(rows):
            return self._parts(id, self._measured(rows))
        kept = without_leaks(cloud, rows, camera, planes)
        parts = [kept]
        if has_parts(cloud, id, self._settings) and len(kept):
            # Cleaning leaves gaps in an object, so parts are told on all the rows. A leak's part then goes.
            marked = parts_of(cloud.xyz, self._measured(rows), self._settings)
            left = [part[np.isin(part, kept)] for part in marked]
            survivors = [own for own, part in zip(left, marked, strict=True) if len(own) > _LEAK * len(part)]
            parts = survivors or parts
        return numbered(id, [without_far_parts(cloud, part, camera) for part in parts])

    def _parts(self, id: str | None, rows: np.ndarray) -> list[Group]:
        if not has_parts(self.cloud, id, self._settings):
            return [(id, rows)]
        return numbered(id, parts_of(self.cloud.xyz, rows, self._settings))

    def _measured(self, rows: np.ndarray) -> np.ndarray:
        if self.cloud.dense:
            return rows
        return rows[is_measured(self.cloud.xyz.take(rows, 0))]
