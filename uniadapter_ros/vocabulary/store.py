"""Class embeddings, kept on disk so that the text model runs once for each class."""

import hashlib
import json
import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from uniadapter_ros.errors import StorageError
from uniadapter_ros.support import storage
from uniadapter_ros.support.numerics import unit
from uniadapter_ros.vocabulary.classes import ClassSpec
from uniadapter_ros.vocabulary.prompts import prompts_of
from uniadapter_ros.vocabulary.towers import TextModel

_KIND = "class embedding"
_log = logging.getLogger(__name__)


def embed_classes(
    classes: Sequence[ClassSpec], model: TextModel, templates: Sequence[str]
) -> list[np.ndarray]:
    """Each class's unit mean of its unit prompt embeddings."""
    prompts = [prompts_of(spec, templates) for spec in classes]
    paths = [_path(model, texts) for texts in prompts]
    vectors = {}
    for i, path in enumerate(paths):
        try:
            vectors[i] = storage.read(path, _KIND)[1]["embedding"]
        except StorageError:
            continue  # absent or damaged: made again below
    missing = [i for i in range(len(classes)) if i not in vectors]
    if missing:
        _log.info("loading the text model for %d new class name(s)", len(missing))
        rows = iter(unit(model.embed([text for i in missing for text in prompts[i]])))
        for i in missing:
            vectors[i] = unit(np.mean([next(rows) for _ in prompts[i]], 0))
        try:
            for i in missing:
                storage.write(paths[i], _KIND, {}, {"embedding": vectors[i]})
        except StorageError as error:
            _log.warning("class embeddings will be computed again next time: %s", error)
    return [vectors[i] for i in range(len(classes))]


def _path(model: TextModel, prompts: Sequence[str]) -> Path:
    name = hashlib.sha256(json.dumps([model.identity, *prompts]).encode()).hexdigest()
    return user_cache_path("uniadapter") / "text" / name
