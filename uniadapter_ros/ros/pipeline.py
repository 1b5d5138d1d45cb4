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
from uniadapter_ros.geometry.boxes import Box
from uniadapter_ros.inputs.decode import stamp_of
from uniadapter_ros.ros.diagnostics import Health
from uniadapter_ros.ros.latecomer import Latecomer
from uniadapter_ros.ros.recent import Recent

_PATIENCE = 0.2  # seconds to wait for a model that is being loaded

_log = logging.getLogger(__name__)


class Pipeline:
    """Each request returns a sentence for the caller, or raises UniAdapterError."""

    def __init__(self, node: str, given: Mapping[str, Any]) -> None:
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
        self.store.close()
        return idle

    def update(self, changes: Mapping[str, Any]) -> None:
        if "cache_path" in changes:
            self.store.update(changes)
        else:
            self.classifier.update(**changes)

    def teach(self, detection: Any) -> str:
        if not detection.results:
            raise UniAdapterError("give the right name as results[0].hypothesis.class_id")
        name = detection.results[0].hypothesis.class_id
        box = Box.from_message(detection.bbox)
        centre = box.centre if box.size.any() else None
        specimen = self.recent.find(stamp_of(detection), detection.id, detection.header.frame_id, centre)
        with self.store.teaching():
            example = self.classifier.teach(specimen, name)
        return f"taught '{name}' as example {example}"

    def forget(self, text: Any) -> str:
        with self.store.teaching():
            count = self.classifier.forget(text.data)
        return f"forgot {count} example(s) of '{text.data}'"

    def reset_tracks(self) -> str:
        self.classifier.reset_tracks()
        return "tracks start again"
