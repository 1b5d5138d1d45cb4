"""Everything that turns an embedding into probabilities: vocabulary, adapter and taught examples."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from uniadapter_ros.adapters import make_adapter
from uniadapter_ros.cache.file import Cache
from uniadapter_ros.encoders.base import Encoder
from uniadapter_ros.errors import ModelError
from uniadapter_ros.objects.observation import Object
from uniadapter_ros.recognition.taught import Matcher
from uniadapter_ros.settings import Settings
from uniadapter_ros.vocabulary.classes import ClassSpec, parse_classes
from uniadapter_ros.vocabulary.lookup import class_embeddings

Vocabulary = dict[ClassSpec, np.ndarray]


def vocabulary_for(encoder: Encoder, settings: Settings) -> Vocabulary:
    """The classes and their embeddings. Slow when a name is new to the text store."""
    classes = parse_classes(settings.classes)
    known = (
        encoder.known_classes if encoder.trained_on or settings.templates == encoder.known_templates else {}
    )
    templates = settings.templates or encoder.model.templates
    vectors = class_embeddings(classes, known, encoder.trained_on, encoder.model.text, templates)
    if vectors.shape[1] != encoder.dimension:
        raise ModelError(
            f"the text model gives {vectors.shape[1]} dimensions, but the encoder has {encoder.dimension}"
        )
    return dict(zip(classes, vectors, strict=True))


class Memory:
    """One vocabulary and one adapter, continuing from a cache whose examples are encoded."""

    def __init__(self, encoder: Encoder, vocabulary: Vocabulary, cache: Cache, settings: Settings) -> None:
        self.vocabulary, self._encoder, self._method = vocabulary, encoder, settings.adapter
        self._classes = [spec.name for spec in vocabulary]
        vectors = encoder.adjusted(np.stack(list(vocabulary.values())))
        self.adapter = make_adapter(
            settings.adapter, vectors, settings.prototypes_per_class, settings.smoothing
        )
        self.adapter.restore(cache.state_for(self._method, self._classes))
        self.stored = cache
        self.take_examples(cache)

    @property
    def names(self) -> Sequence[str]:
        """The vocabulary's names, then those that are only taught."""
        return self._matcher.names

    def take_examples(self, cache: Cache) -> None:
        """Use this cache's examples in place of the present ones."""
        background = self._encoder.background if cache.examples else np.zeros(0)
        self._matcher = Matcher(cache.examples, self._classes, background)
        self.stored = replace(self.stored, examples=cache.examples, forgotten=cache.forgotten)

    def snapshot(self) -> Cache:
        """A copy that later steps do not touch."""
        return self.stored.with_state(self._method, self._classes, self.adapter.state())

    def step(self, item: Object) -> tuple[np.ndarray, bool]:
        """Learn from an encoded object: its probabilities, and whether adapting changed its label."""
        assert item.features is not None
        embedding, parts = item.features[0], item.features[1:]
        scores, cosines = (
            self.adapter.step(embedding, parts if len(parts) else None),
            self.adapter.cosines(embedding),
        )
        probabilities = self.adapter.probabilities(scores, cosines, self._encoder.temperature)
        return self._matcher.blend(item, probabilities), bool(scores.argmax() != cosines.argmax())
