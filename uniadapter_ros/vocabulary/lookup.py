"""Class embeddings from what an encoder ships with, and from the text model for the rest."""

from collections.abc import Mapping, Sequence

import numpy as np

from uniadapter_ros.errors import ModelError
from uniadapter_ros.support.numerics import unit
from uniadapter_ros.vocabulary.classes import ClassSpec, class_key
from uniadapter_ros.vocabulary.store import embed_classes
from uniadapter_ros.vocabulary.towers import TextModel

_MOST_LISTED = 10


def known_embeddings(
    classes: Sequence[ClassSpec], known: Mapping[str, np.ndarray], supervised: bool
) -> dict[ClassSpec, np.ndarray]:
    """The class embeddings that `known` has, by wording. A supervised encoder goes by names alone."""
    exact = {class_key(entry): vector for entry, vector in known.items()}
    by_name = {
        class_key(entry.replace("::", "|").partition("|")[0]): vector for entry, vector in known.items()
    }
    vectors = {}
    for spec in classes:
        named = [by_name[words] for words in spec.words if words in by_name]
        if class_key(spec.wording) in exact:
            vectors[spec] = exact[class_key(spec.wording)]
        elif named and (supervised or spec.wording == spec.name):
            vectors[spec] = unit(np.mean(named, 0))
    return vectors


def text_embeddings(
    classes: Sequence[ClassSpec], text: TextModel, templates: Sequence[str], supervised: bool
) -> dict[ClassSpec, np.ndarray]:
    """Class embeddings from the text model. If that cannot be had, the error names the classes."""
    try:
        return dict(zip(classes, embed_classes(classes, text, templates), strict=True))
    except ModelError as error:
        cause = untrained_advice(classes) if supervised else f"no class embedding for: {_listed(classes)}"
        raise ModelError(f"{cause}. {error}") from error


def untrained_advice(classes: Sequence[ClassSpec]) -> str:
    """What to do about names that a supervised encoder does not know."""
    return (
        f"this encoder was not trained on: {_listed(classes)}. It will name them poorly: teach them "
        "by example (they need not be in `classes`), or add an image model, as `encoder: auto` does"
    )


def _listed(classes: Sequence[ClassSpec]) -> str:
    names = [spec.name for spec in classes[:_MOST_LISTED]]
    if len(classes) > _MOST_LISTED:
        names.append("...")
    return ", ".join(names)
