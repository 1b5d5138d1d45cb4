"""A cloud whose objects are yet to be found."""

import numpy as np

from uniadapter_ros.geometry.cloud import Cloud
from uniadapter_ros.objects.gravity import Scenery
from uniadapter_ros.objects.presets import PRESETS, TABLETOP
from uniadapter_ros.objects.segment import objects_on, raw_support, size_hint
from uniadapter_ros.objects.split import Group
from uniadapter_ros.objects.support import Support
from uniadapter_ros.objects.survey import Survey
from uniadapter_ros.objects.workspace import Workspace
from uniadapter_ros.settings import Settings

_SUPPORT_MARGIN = 10  # thicknesses around the workspace, which users often end just above the table


class Raw:
    """A whole scene. Its support is sought in the workspace first, so that this can choose among tables."""

    def __init__(self, cloud: Cloud, workspace: Workspace, settings: Settings) -> None:
        preset = PRESETS[settings.segment_preset]
        self._settings = settings
        self._surveys = [Survey(cloud.xyz, preset.thickness)]
        self.scenery = Scenery(self._surveys[0], surroundings=True, small_things=preset is TABLETOP)
        if workspace.limits:
            # An object whose middle is in the workspace stays whole.
            cloud = cloud.select(np.flatnonzero(workspace.holds(cloud.xyz, preset.largest / 2)))
            near = workspace.holds(cloud.xyz, _SUPPORT_MARGIN * preset.thickness)
            self._surveys.insert(0, Survey(cloud.xyz.compress(near, 0), preset.thickness))
        self.cloud = cloud
        self._supports: list[Support] | None = None

    def supports(self, up: np.ndarray) -> list[Support]:
        """The one that its objects stand on, if it shows one."""
        if self._supports is None:
            found = (raw_support(survey, up, self._settings) for survey in self._surveys)
            self._supports = next(([support] for support in found if support), [])
        return self._supports

    def groups(self, up: np.ndarray) -> list[Group]:
        return objects_on(next(iter(self.supports(up)), None), self.cloud.xyz, up, self._settings)

    def hint(self, up: np.ndarray) -> str:
        """What seems to be wrong with it, if anything."""
        return size_hint(self._surveys[-1].sample, self._settings)
