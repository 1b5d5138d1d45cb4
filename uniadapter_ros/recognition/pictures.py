"""The taught examples as the image model sees them.

It takes far longer than the lead, so an example gets its vectors when they are first needed.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from uniadapter_ros.encoders.base import Encoder
from uniadapter_ros.encoders.embedding import Embedding
from uniadapter_ros.objects.observation import Sample
from uniadapter_ros.recognition.appearance import Appearances
from uniadapter_ros.recognition.channel import embed_samples
from uniadapter_ros.recognition.examples import Example
from uniadapter_ros.recognition.known import pictures_the_table
from uniadapter_ros.recognition.resemblance import apart

_PHOTO_SCALE = 1.25  # renderings of one object lie this much further apart than its photographs
_PHOTO_SHARE = 2 / 3
_UNIFORM = 1e-4  # a variety of colours that is only rounding


def image_model_of(encoders: Sequence[Encoder]) -> Encoder | None:
    """The one whose distances the weights were fitted to. Another model's have another scale."""
    return next(filter(pictures_the_table, encoders), None)


def show(encoder: Encoder, examples: Iterable[Example]) -> None:
    """Give the examples the vectors that they lack, one at a time, so that others get the encoder between."""
    for example in examples:
        if not example.has_vector(encoder.fingerprint, encoder.dimension):
            (embedding,) = embed_samples(encoder, [example.sample])
            example.vectors[encoder.fingerprint] = embedding.vector
        key = _photo_key(encoder.fingerprint)
        if example.photo is not None and not example.has_vector(key, encoder.dimension):
            (example.vectors[key],) = encoder.embed_photos([example.photo])


def picture_distance(examples: Sequence[Example], embedding: Embedding, sample: Sample) -> float:
    """From an object to the nearest of a class's examples; NaN if the image model has seen none of them.

    Like is compared with like: coloured renderings, grey ones, and photographs.
    """
    coloured = _is_rendered_in_colour(sample)
    alike = [example for example in examples if _is_rendered_in_colour(example.sample) == coloured]
    rendered = _least(alike, embedding.fingerprint, embedding.vector)
    if embedding.photo is None:
        return rendered
    photographed = _PHOTO_SCALE * _least(examples, _photo_key(embedding.fingerprint), embedding.photo)
    if np.isnan(photographed):
        return rendered
    return float(np.sqrt(_PHOTO_SHARE * photographed**2 + (1 - _PHOTO_SHARE) * rendered**2))


def _least(examples: Sequence[Example], key: str, vector: np.ndarray) -> float:
    rows = [example.vectors[key] for example in examples if example.has_vector(key, len(vector))]
    return float(apart(np.array(rows, np.float32), vector.astype(np.float32)).min()) if rows else np.nan


def _is_rendered_in_colour(sample: Sample) -> bool:
    """The renderer takes one colour throughout for none."""
    return bool(Appearances.of(sample).varieties[0] > _UNIFORM)


def _photo_key(fingerprint: str) -> str:
    return f"{fingerprint}/photo"
