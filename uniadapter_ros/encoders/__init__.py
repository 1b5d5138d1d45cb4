"""Point cloud encoders: one small interface, one module a family, models described as data."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from uniadapter_ros.encoders.base import Encoder
from uniadapter_ros.encoders.sources import resolve
from uniadapter_ros.errors import SettingError
from uniadapter_ros.settings import Settings


def load_encoder(
    name: str | Path = "builtin",
    checkpoint: str | Path | None = None,
    device: str = "auto",
    precision: str = "auto",
    **settings: Any,
) -> Encoder:
    """A warmed-up encoder, from its name or the path of a bundle."""
    given = {"encoder": name, "checkpoint": checkpoint, "device": device, "precision": precision}
    sources, resolved = resolve({**given, **settings})
    if len(sources) > 1:
        raise SettingError(f"'{name}' is {len(sources)} encoders: load each alone, or give it to Classifier")
    return sources[0].build(resolved)


def load_encoders(given: Mapping[str, Any]) -> tuple[list[Encoder], Settings]:
    """Every encoder that these settings name, and the settings with those of bundles filled in."""
    sources, settings = resolve(given)
    return [source.build(settings) for source in sources], settings
