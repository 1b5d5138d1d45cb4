"""Class embeddings from what an encoder ships with, and from the text model for the rest."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from uniadapter_ros.errors import ModelError
from uniadapter_ros.support.numerics import unit
from uniadapter_ros.vocabulary.classes import ClassSpec, class_key
from uniadapter_ros.vocabulary.store import embed_classes
from uniadapter_ros.vocabulary.towers import TextModel

_MOST_LISTED = 10


def class_embeddings(
    classes: Sequence[ClassSpec],
    known: Mapping[str, np.ndarray],
    trained_on: Collection[str],
    text: TextModel,
    templates: Sequence[str],
) -> np.ndarray:
    """[K, d]. `known` is keyed by how a class is typed; `trained_on` is a supervised encoder's names."""
    exact = {class_key(entry): vector for entry, vector in known.items()}
    by_name = {
        class_key(entry.replace("::", "|").partition("|")[0]): vector for entry, vector in known.items()
    }
    vectors = {}
    for spec in classes:
        if class_key(spec.wording) in exact:
            vectors[spec] = exact[class_key(spec.wording)]
        elif (trained_on or spec.wording == spec.name) and (
            found := [by_name[w] for w in spec.words if w in by_name]
        ):
            vectors[spec] = unit(np.mean(found, 0))
    missing = [spec for spec in classes if spec not in vectors]
    if missing:
        try:
            vectors |= zip(missing, embed_classes(missing, text, templates), strict=True)
        except ModelError as error:
            cause = untrained_advice(missing) if trained_on else f"no class embedding for: {_listed(missing)}"
            raise ModelError(f"{cause}. {error}") from error
    if len({len(vector) for vector in [*vectors.values(), *known.values()]}) > 1:
        raise ModelError("the text model's embeddings are not of this encoder's size")
    return np.stack([vectors[spec] for spec in classes]).astype(np.float32)


def untrained_advice(classes: Sequence[ClassSpec]) -> str:
    """What to do about names that a supervised encoder does not know."""
    return (
        f"this encoder was not trained on: {_listed(classes)}. It will name them poorly: teach them "
        "by example (they need not be in `classes`), or add a foundation model, as in builtin+siglip-views"
    )


def _listed(classes: Sequence[ClassSpec]) -> str:
    names = [spec.name for spec in classes[:_MOST_LISTED]]
    return ", ".join([*names, "..."] if len(classes) > _MOST_LISTED else names)
