"""Class embeddings for an encoder: those that ship with it or with the table, and the text model's."""

import zlib
from collections.abc import Sequence

import numpy as np

from uniadapter_ros.encoders.base import Encoder
from uniadapter_ros.errors import ModelError
from uniadapter_ros.support.numerics import unit
from uniadapter_ros.vocabulary import prompts
from uniadapter_ros.vocabulary.classes import ClassSpec, class_key
from uniadapter_ros.vocabulary.everyday import everyday
from uniadapter_ros.vocabulary.kin import family
from uniadapter_ros.vocabulary.lookup import known_embeddings, text_embeddings

_ANCESTOR = 0.5  # the share of a trained name ("can") in an untrained kind of it ("soda can")


def embed_vocabulary(encoder: Encoder, classes: Sequence[ClassSpec], templates: Sequence[str]) -> np.ndarray:
    """[K, d] class embeddings. Slow when a name is neither shipped nor in the text store."""
    model = encoder.model
    usable = encoder.trained_on or tuple(templates) == encoder.known_templates
    vectors = known_embeddings(classes, encoder.known_classes if usable else {}, bool(encoder.trained_on))
    unknown = [spec for spec in classes if spec not in vectors]
    wording = tuple(templates or model.templates)
    if (
        shares_the_table(encoder)
        and encoder.trained_on
        and (wording == prompts.POINT_CLOUD or model.guesses_names)
    ):
        vectors |= _for_shapes(encoder, unknown)
    elif pictures_the_table(encoder) and wording == prompts.PICTURE:
        vectors |= _for_pictures(unknown, classes)
    if missing := [spec for spec in classes if spec not in vectors]:
        vectors |= text_embeddings(missing, model.text, wording, bool(encoder.trained_on))
    if sizes := {len(vector) for vector in vectors.values()} - {encoder.dimension}:
        raise ModelError(
            f"the text model gives {sizes.pop()} dimensions, but the encoder has {encoder.dimension}"
        )
    return np.array([vectors[spec] for spec in classes], np.float32).reshape(len(classes), encoder.dimension)


def shares_the_table(encoder: Encoder) -> bool:
    """Whether its embeddings can be compared with the table's."""
    return encoder.model.text.identity == everyday().text_model


def pictures_the_table(encoder: Encoder) -> bool:
    """Whether it is an image model in the table's text space."""
    return encoder.reads_photos and shares_the_table(encoder)


def is_trained(encoder: Encoder, spec: ClassSpec) -> bool:
    """Whether a supervised encoder was trained on the class, under any of its names."""
    table = everyday()
    names = [*spec.words, *(table.names[row] for row in table.rows_of(spec))]
    return not encoder.trained_on.isdisjoint(names)


def knows(encoder: Encoder, spec: ClassSpec) -> bool:
    """An open vocabulary holds every name, and a supervised encoder only those that it was trained on."""
    return not encoder.trained_on or is_trained(encoder, spec)


def means_nothing(encoder: Encoder, spec: ClassSpec) -> bool:
    """Whether an encoder that does without its text model has no idea of the class."""
    if not encoder.model.guesses_names or is_trained(encoder, spec):
        return False
    table = everyday()
    return not table.rows_of(spec) and table.head_of(spec) is None


def trained_kinds(encoder: Encoder) -> tuple[np.ndarray, np.ndarray]:
    """A supervised encoder's [N, d] trained names, and [T] the one that each thing is a kind of, or -1."""
    table = everyday()
    names = sorted(encoder.trained_on)
    numbers = {table.row(name): number for number, name in enumerate(names)}
    lineages = ([row, *ancestors] for row, ancestors in enumerate(table.ancestors))
    nearest = [next((numbers[row] for row in lineage if row in numbers), -1) for lineage in lineages]
    known = {class_key(name): vector for name, vector in encoder.known_classes.items()}
    return np.array([known[name] for name in names], np.float32), np.array(nearest)


def _rows_of_every_word(spec: ClassSpec) -> list[int]:
    """The class's rows, if the table says all that its wording does."""
    table = everyday()
    whole = not spec.description and all(table.row(words) is not None for words in spec.words)
    return table.rows_of(spec) if whole else []


def _for_pictures(wanted: Sequence[ClassSpec], classes: Sequence[ClassSpec]) -> dict[ClassSpec, np.ndarray]:
    """A name stands for its kinds too: "can" for tuna cans and aerosols."""
    table = everyday()
    listed = {row for spec in classes for row in table.rows_of(spec)}
    vectors = {}
    for spec in wanted:
        if rows := _rows_of_every_word(spec):
            shares = np.sum([family(row, listed) for row in rows], 0)
            vectors[spec] = unit(shares[shares > 0] @ table.vectors[shares > 0])
    return vectors


def _for_shapes(encoder: Encoder, wanted: Sequence[ClassSpec]) -> dict[ClassSpec, np.ndarray]:
    """For names that a supervised encoder was not trained on, in these words."""
    if not wanted:
        return {}
    table = everyday()
    trained, nearest = trained_kinds(encoder)
    span = np.linalg.qr(trained.T)[0]

    def vector_of(row: int) -> np.ndarray:
        if table.names[row] in encoder.trained_on:
            return trained[nearest[row]]
        if nearest[row] < 0:
            return table.shape_vectors[row]
        return (1 - _ANCESTOR) * table.shape_vectors[row] + _ANCESTOR * trained[nearest[row]]

    vectors = {}
    for spec in wanted:
        if rows := table.rows_of(spec):
            vectors[spec] = _filled(np.mean([vector_of(row) for row in rows], 0), span, spec)
        elif encoder.model.guesses_names:
            head = table.head_of(spec)
            vectors[spec] = _filled(trained.mean(0) if head is None else vector_of(head), span, spec)
    return vectors


def _filled(mean: np.ndarray, span: np.ndarray, spec: ClassSpec) -> np.ndarray:
    """A unit vector that scores as a mean of unit vectors does.

    Merely scaled up, the mean would outscore other names on everything. So the rest of its length points
    outside the [d, N] orthonormal `span` of the trained names, where embeddings have little.
    """
    aside = np.random.default_rng(zlib.crc32(spec.key.encode())).normal(size=len(mean))
    aside -= (aside @ span) @ span.T
    return unit(mean + np.sqrt(max(1 - mean @ mean, 0)) * unit(aside))
