"""An encoder and what has been learned with it: teaching, saving, loading and changing settings."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from uniadapter_ros import encoders
from uniadapter_ros.cache import file as cache_file
from uniadapter_ros.cache.file import Cache
from uniadapter_ros.encoders.base import Encoder, Viewpoints
from uniadapter_ros.errors import ModelError, SettingError
from uniadapter_ros.geometry.cloud import Cloud
from uniadapter_ros.inputs.frames import lone_object
from uniadapter_ros.memory import Memory, Vocabulary, vocabulary_for
from uniadapter_ros.objects.observation import Object
from uniadapter_ros.recognition.taught import MAX_EXAMPLES, Example
from uniadapter_ros.settings import RULES, Settings
from uniadapter_ros.support.counters import Counters

_LEARNING = ("classes", "templates", "adapter", "prototypes_per_class", "smoothing")


class Learner:
    """The state behind `Classifier`. Slow work happens outside the lock that its steps take."""

    def __init__(self, encoder: str | Path | Encoder | None = None, **settings: Any) -> None:
        if isinstance(encoder, Encoder):
            self.encoder, self.settings = encoder, Settings().updated(settings)
        else:
            model, checkpoint, self.settings = encoders.resolve({"encoder": encoder, **settings})
            self.encoder = encoders.build(model, checkpoint, self.settings)
        self.counters = Counters()
        self._lock, self._rebuilding = threading.RLock(), threading.Lock()
        self._missed: list[Object] | None = None  # what a memory being built has yet to learn
        self.revision = 0  # counts changes other than learning
        self.memory = Memory(
            self.encoder, vocabulary_for(self.encoder, self.settings), self._empty(), self.settings
        )

    @property
    def classes(self) -> list[str]:
        """Every name that can be given: the vocabulary, then names that are only taught."""
        return list(self.memory.names)

    def encode(self, items: Sequence[Object]) -> None:
        """Give features to the objects that can have them and have none yet."""
        items = [item for item in items if item.features is None and not item.problem]
        if not items:
            return
        model = self.encoder.model
        self.encoder.class_embeddings = self.memory.adapter.class_embeddings
        with self.counters.timing("encode"):
            clouds, viewpoints = zip(
                *(item.encoder_input(model.points, model.up, model.grey) for item in items), strict=True
            )
            features = self._features(clouds, viewpoints)
        if not np.isfinite(features).all() or not features.any(-1).all():
            raise ModelError(f"{model.name} gave an embedding that is zero or not finite")
        for item, row in zip(items, features, strict=True):
            item.features = row.copy()

    def teach(self, points: Any, name: str) -> str:
        """Give an object its right name, new or existing. Returns the example's id."""
        example = Example.of(self._prepared(points), name)
        self.adopt(replace(self._empty(), examples=[example]))
        return example.id

    def adopt(self, other: Cache) -> None:
        """Add the examples of a cache, whichever encoder it belongs to."""
        fresh = self.memory.stored.with_examples_of(other)
        if len(fresh.examples) > max(MAX_EXAMPLES, len(self.memory.stored.examples)):
            raise SettingError(f"at most {MAX_EXAMPLES:,} examples can be taught: forget some first")
        self.encode([example.item for example in fresh.examples])
        if fresh.examples:
            _ = self.encoder.background  # slow the first time, so outside the lock
        with self._lock:
            self.memory.take_examples(self.memory.stored.with_examples_of(fresh))
            self.revision += 1

    def taught(self) -> list[dict[str, Any]]:
        """The id, name and number of points of each example."""
        return list(self.memory.stored.summary()["taught"])

    def forget(self, name_or_id: str) -> int:
        """Remove one example, or all of one name. Returns how many."""
        with self._lock:
            before = len(self.memory.stored.examples)
            self.adopt(self.memory.stored.without(name_or_id))
            return before - len(self.memory.stored.examples)

    def reset(self) -> None:
        """Forget what was learned without labels. Taught examples stay."""
        self.restore(self._empty())

    def snapshot(self) -> Cache:
        """A copy of all that was learned and taught."""
        with self._lock:
            return self.memory.snapshot()

    def restore(self, cache: Cache) -> None:
        """Continue from a cache of this encoder. Its examples join those taught here."""
        with self._rebuilding:
            self.adopt(cache)
            self._rebuild(self.memory.vocabulary, self.settings, cache)

    def save(self, path: str | Path) -> None:
        """Write the cache atomically. A file that is not this encoder's cache is left alone."""
        with cache_file.Claim(Path(path).expanduser()):
            cache_file.write(Path(path).expanduser(), self.snapshot())

    def load(self, path: str | Path) -> None:
        """Continue from a saved cache. If it is refused, nothing changes."""
        self.restore(cache_file.read(Path(path).expanduser(), self.memory.stored))

    def update(self, **changes: Any) -> None:
        """Change settings, all or none. Classes that remain keep their prototypes."""
        settings = self.settings.updated(changes)
        if fixed := [
            name
            for name in changes
            if RULES[name].fixed and getattr(settings, name) != getattr(self.settings, name)
        ]:
            raise SettingError(f"{fixed[0]} cannot change while the encoder is loaded")
        if changes.keys().isdisjoint(_LEARNING):
            self.settings = settings
            return
        vocabulary = vocabulary_for(self.encoder, settings)  # may load the text model
        with self._rebuilding:
            self._rebuild(vocabulary, settings, None)
            self.settings = settings

    def _rebuild(self, vocabulary: Vocabulary, settings: Settings, cache: Cache | None) -> None:
        """Build a new memory while the old one still answers, from `cache` or else from the old one."""
        missed: list[Object] = []
        with self._lock:
            if cache is None:
                cache, self._missed = self.snapshot(), missed
        try:
            memory = Memory(self.encoder, vocabulary, replace(cache, examples=[]), settings)
            while len(missed) > 16:
                memory.step(missed.pop(0))
            with self._lock:
                for item in missed:
                    memory.step(item)
                memory.take_examples(self.memory.stored)
                self.memory = memory
                self.revision += 1
        finally:
            self._missed = None

    def _features(self, clouds: Sequence[np.ndarray], viewpoints: Viewpoints) -> np.ndarray:
        return self.encoder.features(clouds, viewpoints, self.memory.adapter.uses_parts)

    def _empty(self) -> Cache:
        return Cache(self.encoder.model.name, self.encoder.fingerprint)

    def _prepared(self, points: Any) -> Object:
        if isinstance(points, Object):
            return points
        return lone_object(Cloud.from_array(points), self.encoder.model.points, self.settings)

    def _step(self, item: Object) -> np.ndarray:
        probabilities, changed = self.memory.step(item)
        if (missed := self._missed) is not None:
            missed.append(item)
        self.counters.counts.update(encoded=1, relabelled=changed)
        return probabilities
