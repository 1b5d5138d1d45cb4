"""Point cloud encoders: one small interface, one module a family, models described as data."""

from collections.abc import Mapping
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from uniadapter_ros.encoders import bundle
from uniadapter_ros.encoders.base import Checkpoint, Encoder
from uniadapter_ros.encoders.catalog import FINETUNED, MODELS, Model, PatchModel
from uniadapter_ros.errors import SettingError
from uniadapter_ros.settings import Settings
from uniadapter_ros.vocabulary.towers import OpenClipText, TransformersText


def load_encoder(
    name: str | Path = "builtin",
    checkpoint: str | Path | None = None,
    device: str = "auto",
    precision: str = "auto",
    **settings: Any,
) -> Encoder:
    """A warmed-up encoder, from its name or the path of a bundle."""
    given = {"encoder": name, "checkpoint": checkpoint, "device": device, "precision": precision}
    return build(*resolve({**given, **settings}))


def resolve(given: Mapping[str, Any]) -> tuple[Model, Checkpoint, Settings]:
    """Read the weights that these settings name. A bundle's own settings fill in the rest."""
    settings = Settings().updated(given)
    name, path = settings.encoder.casefold().replace("_", "-"), Path(settings.encoder).expanduser()
    if name in MODELS:
        checkpoint = _family(MODELS[name]).read(MODELS[name], settings.checkpoint)
    elif path.is_file() or path.suffix == ".bundle":
        name, checkpoint, stored = bundle.read(path)
        settings = Settings().updated(stored).updated(given)
    else:
        raise SettingError(
            f"there is no encoder '{settings.encoder}': give a bundle's path or one of {', '.join(MODELS)}"
        )
    model = FINETUNED if name == FINETUNED.name else MODELS[name]
    if "text_model" in checkpoint.facts:
        model = replace(model, text=TransformersText(*checkpoint.facts["text_model"]))
    if settings.text_checkpoint:
        file = Path(settings.text_checkpoint).expanduser()
        if not isinstance(model.text, OpenClipText):
            raise SettingError(f"text_checkpoint does not apply to {name}")
        if not file.is_file():
            raise SettingError(f"text_checkpoint: there is no file at {file}")
        model = replace(model, text=replace(model.text, weights=file))
    return model, checkpoint, settings


def build(model: Model, checkpoint: Checkpoint, settings: Settings) -> Encoder:
    """The encoder for what `resolve` returned."""
    return _family(model).build(model, checkpoint, settings)


def _family(model: Model) -> ModuleType:
    return import_module(f"{__name__}.{'published' if isinstance(model, PatchModel) else model.family}")
