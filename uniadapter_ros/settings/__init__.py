"""The settings. ROS parameters, command-line options and the reference page derive from them."""

import difflib
from collections.abc import Mapping
from dataclasses import Field, dataclass, fields, replace
from typing import Any

from uniadapter_ros.errors import SettingError
from uniadapter_ros.settings import stages
from uniadapter_ros.settings.rules import Rule, allowed, checked, split_list
from uniadapter_ros.settings.stages import ADAPTERS

__all__ = ["ADAPTERS", "FIELDS", "PARTS", "RULES", "Settings", "allowed", "split_list"]

PARTS = 3  # features of an object's parts that encoders give and point-cache keeps


@dataclass(frozen=True)
class Settings(
    # A dataclass lists the fields of its last base first.
    stages.NodeSettings,
    stages.TrackingSettings,
    stages.ObjectSettings,
    stages.CameraSettings,
    stages.RecognitionSettings,
    stages.EncoderSettings,
):
    """The settings of all stages under their flat names, valid by construction."""

    def __post_init__(self) -> None:
        for name, entry in FIELDS.items():
            object.__setattr__(self, name, checked(entry, getattr(self, name)))
        for template in self.templates:
            if "{}" not in template:
                raise SettingError(f"templates: '{template}' has no {{}} for the class name")
        low = self.workspace[:3]
        high = self.workspace[3:]
        if self.workspace and (len(high) != 3 or not all(a < b for a, b in zip(low, high, strict=True))):
            raise SettingError("workspace must be six numbers: the least x, y and z, then the greatest")

    def updated(self, changes: Mapping[str, Any]) -> "Settings":
        """A copy with these changes. None leaves a setting as it is."""
        for name in changes:
            if name not in FIELDS:
                guesses = difflib.get_close_matches(name, FIELDS, 1)
                hint = f": did you mean '{guesses[0]}'?" if guesses else ""
                raise SettingError(f"there is no setting '{name}'{hint}")
        return replace(self, **{name: value for name, value in changes.items() if value is not None})


FIELDS: dict[str, Field[Any]] = {entry.name: entry for entry in fields(Settings)}
RULES: dict[str, Rule] = {name: entry.metadata["rule"] for name, entry in FIELDS.items()}
