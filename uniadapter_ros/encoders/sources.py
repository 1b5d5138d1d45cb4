"""From the `encoder` setting, names and bundles joined by +, to weights."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from uniadapter_ros.encoders import bundle
from uniadapter_ros.encoders.base import Checkpoint, Encoder
from uniadapter_ros.encoders.catalog import (
    AUTO,
    AUTO_IMAGE,
    AUTO_LEAD,
    BUILTIN,
    FINETUNED,
    MODELS,
    Model,
    PatchModel,
)
from uniadapter_ros.errors import SettingError, StorageError
from uniadapter_ros.settings import Settings
from uniadapter_ros.vocabulary.towers import OpenClipText, TransformersText


@dataclass(frozen=True)
class Source:
    """An encoder that has been read but not yet built."""

    model: Model
    checkpoint: Checkpoint

    def build(self, settings: Settings) -> Encoder:
        return _family(self.model).build(self.model, self.checkpoint, settings)


def resolve(given: Mapping[str, Any]) -> tuple[list[Source], Settings]:
    """Read the weights that these settings name.

    The settings of bundles fill in what is not given; where two differ, the first holds.
    """
    settings = Settings().updated(given)
    entries = split_encoders(settings.encoder)
    checkpoints = _checkpoints(entries, settings.checkpoint)
    sources = []
    bundled: dict[str, Any] = {}
    for entry, checkpoint in zip(entries, checkpoints, strict=True):
        if isinstance(entry, Model):
            sources.append(_source(entry, _family(entry).read(entry, checkpoint)))
        else:
            members, own_settings = bundle.read(entry)
            sources += [_source(_bundled_model(name, entry), weights) for name, weights in members]
            bundled = own_settings | bundled
    if settings.text_checkpoint:
        sources = _with_text_file(sources, Path(settings.text_checkpoint).expanduser())
    return sources, Settings().updated(bundled).updated(given)


def is_auto(text: str) -> bool:
    return text.strip().casefold() == AUTO


def image_source() -> Source:
    """The image model that `auto` adds to its lead. It is downloaded if need be."""
    return _source(AUTO_IMAGE, _family(AUTO_IMAGE).read(AUTO_IMAGE, ""))


def split_encoders(text: str) -> list[Model | Path]:
    """The models and bundles that `text` joins. A + inside the path of a bundle joins nothing.

    Of `auto` it gives the lead alone, since the image model may come late or never.
    """
    if is_auto(text):
        return [AUTO_LEAD]
    pieces = text.split("+")
    entries = []
    while pieces:
        count = next((n for n in range(len(pieces), 1, -1) if _path("+".join(pieces[:n])).is_file()), 1)
        entries.append(_entry("+".join(pieces[:count]).strip()))
        del pieces[:count]
    return entries


def _path(text: str) -> Path:
    return Path(text.strip()).expanduser()


def _entry(text: str) -> Model | Path:
    if is_auto(text):
        raise SettingError(
            f"{AUTO} cannot be joined to another encoder: write builtin+siglip-views in its place"
        )
    if model := MODELS.get(text.casefold().replace("_", "-")):
        return model
    if _path(text).is_file() or _path(text).suffix == ".bundle":
        return _path(text)
    raise SettingError(
        f"there is no encoder '{text}': give {AUTO}, a bundle's path or one of {', '.join(MODELS)}"
    )


def _checkpoints(entries: Sequence[Model | Path], text: str) -> list[str]:
    """The `checkpoint` setting of each entry."""
    if len(entries) == 1 or not text:
        return [text] * len(entries)
    downloaded = [entry for entry in entries if isinstance(entry, Model) and entry != BUILTIN]
    if text.count("+") == len(entries) - 1 and not _path(text).exists():
        return [piece.strip() for piece in text.split("+")]
    if len(downloaded) == 1:
        return [text if entry in downloaded else "" for entry in entries]
    raise SettingError(
        "checkpoint does not say which encoder it is for: join one for each by +, in the order of "
        "`encoder`, and leave a place empty for an encoder's own weights"
    )


def _bundled_model(name: str, path: Path) -> Model:
    known = {**MODELS, FINETUNED.name: FINETUNED}
    if name not in known:
        raise StorageError(
            f"{path} holds the encoder '{name}', which this release lacks: upgrade uniadapter_ros"
        )
    return known[name]


def _source(model: Model, checkpoint: Checkpoint) -> Source:
    if "text_model" in checkpoint.facts:
        model = replace(model, text=TransformersText(*checkpoint.facts["text_model"]))
    return Source(model, checkpoint)


def _with_text_file(sources: Sequence[Source], file: Path) -> list[Source]:
    texts = {source.model.text for source in sources if isinstance(source.model.text, OpenClipText)}
    names = "+".join(source.model.name for source in sources)
    if not texts:
        raise SettingError(f"text_checkpoint does not apply to {names}")
    if len(texts) > 1:
        raise SettingError(f"text_checkpoint is one file, and {names} need several: prepare a bundle of each")
    if not file.is_file():
        raise SettingError(f"text_checkpoint: there is no file at {file}")
    (text,) = texts
    local = replace(text, weights=file)
    return [
        replace(source, model=replace(source.model, text=local)) if source.model.text == text else source
        for source in sources
    ]


def _family(model: Model) -> ModuleType:
    name = "published" if isinstance(model, PatchModel) else model.family
    return import_module(f"{__package__}.{name}")
