"""What a configured node holds: the classifier, its cache file, and the requests that act on them."""

import logging
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from uniadapter_ros.cache.store import CacheStore
from uniadapter_ros.classifier import Classifier
from uniadapter_ros.encoders import load_at_once
from uniadapter_ros.encoders.sources import is_auto
from uniadapter_ros.errors import UniAdapterError
from uniadapter_ros.inputs.transforms import TransformTree
from uniadapter_ros.prediction import Prediction
from uniadapter_ros.ros.diagnostics import Health
from uniadapter_ros.ros.latecomer import Latecomer
from uniadapter_ros.ros.memory_output import MemoryOutput, MemoryTopics
from uniadapter_ros.ros.recent import Recent
from uniadapter_ros.ros.teaching import Teaching

_PATIENCE = 0.2  # seconds to wait for a model that is being loaded

_log = logging.getLogger(__name__)


class Pipeline:
    """Each request returns a sentence for the caller, or raises UniAdapterError."""

    def __init__(
        self, node: str, given: Mapping[str, Any], tree: TransformTree, topics: MemoryTopics
    ) -> None:
        with ExitStack() as undo:
            with Classifier.starting(*load_at_once(given)) as classifier:
                self.store = CacheStore(classifier, node)
                undo.callback(self.store.close)
            classifier.warm_up()
            undo.pop_all()
        if self.store.problem:
            _log.error("%s. The node runs, but cannot save its cache for now", self.store.problem)
        self.classifier = classifier
        self.recent = Recent()
        self.teaching = Teaching(classifier, self.store, self.recent, tree)
        self._memory_output = MemoryOutput(topics, classifier)
        _log.info(
            "%s, %d classes, adapter %s",
            classifier.description,
            len(classifier.classes),
            classifier.settings.adapter,
        )
        self._latecomer = Latecomer(classifier) if is_auto(classifier.settings.encoder) else None
        self.health = Health(node, classifier, self._latecomer)

    def close(self) -> bool:
        """Save the cache. Returns whether no model is still being loaded."""
        idle = self._latecomer is None or self._latecomer.stop(_PATIENCE)
        self._memory_output.stop()
        self.store.close()
        return idle

    def update(self, changes: Mapping[str, Any]) -> None:
        if "cache_path" in changes:
            self.store.update(changes)
        else:
            self.classifier.update(**changes)

    def search(self, text: str) -> list[Prediction]:
        settings = self.classifier.settings
        if self.classifier.memory.frame is None or not (settings.remember and settings.tracking):
            raise UniAdapterError(
                "no objects are remembered: that needs `remember`, `tracking`, and input with a transform "
                "to map, odom or world"
            )
        return self.classifier.search(text)

    def reset_tracks(self) -> str:
        self.classifier.reset_tracks()
        return "tracks start again"
