"""Point cloud encoders: one small interface, one module a family, models described as data."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from uniadapter_ros.encoders.base import Encoder
from uniadapter_ros.encoders.sources import image_source, is_auto, resolve
from uniadapter_ros.errors import ModelError, SettingError
from uniadapter_ros.settings import Settings

_log = logging.getLogger(__name__)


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
    if len(sources) > 1 or is_auto(resolved.encoder):
        raise SettingError(f"'{name}' is several encoders: load each alone, or give it to Classifier")
    return sources[0].build(resolved)


def load_encoders(given: Mapping[str, Any]) -> tuple[list[Encoder], Settings]:
    """Every encoder that these settings name, and the settings with those of bundles filled in.

    Under `auto`, an image model that cannot be had is left out with a warning.
    """
    encoders, settings = load_at_once(given)
    if is_auto(settings.encoder):
        try:
            encoders.append(load_image_model(settings))
        except ModelError as error:
            _log.warning("%s", without_image_model(error))
    return encoders, settings


def load_at_once(given: Mapping[str, Any]) -> tuple[list[Encoder], Settings]:
    """As `load_encoders`, but under `auto` the lead alone."""
    sources, settings = resolve(given)
    return [source.build(settings) for source in sources], settings


def load_image_model(settings: Settings) -> Encoder:
    """The second encoder of `auto`."""
    return image_source().build(settings)


def without_image_model(cause: Exception) -> str:
    return f"builtin runs alone, and names real objects less well, because SigLIP is not available: {cause}"
