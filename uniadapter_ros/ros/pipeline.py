"""What a configured node holds: the classifier, its cache file, and the requests that act on them."""

import logging
from collections.abc import Mapping
from typing import Any

from uniadapter_ros.cache.store import Keeper
from uniadapter_ros.classifier import Classifier
from uniadapter_ros.errors import UniAdapterError
from uniadapter_ros.inputs.decode import stamp_of
from uniadapter_ros.ros.diagnostics import Health
from uniadapter_ros.ros.recent import Recent

_log = logging.getLogger(__name__)


class Pipeline:
    """Each request returns a sentence for the caller, or raises UniAdapterError."""

    def __init__(self, node: str, given: Mapping[str, Any]) -> None:
        self._node = node
        self.classifier = Classifier(**given)
        self.classifier.warm_up()
        self.keeper = Keeper(self.classifier, node)
        self.recent = Recent()
        self.health = Health(node, self.classifier)
        _log.info(
            "%s, %d classes, adapter %s",
            self.classifier.encoder.description,
            len(self.classifier.classes),
            self.classifier.settings.adapter,
        )

    def update(self, changes: Mapping[str, Any]) -> None:
        before = self.classifier.settings
        self.classifier.update(**changes)
        if self.classifier.settings.cache_path != before.cache_path:
            self.keeper.close()
            self.keeper = Keeper(self.classifier, self._node)

    def teach(self, detection: Any) -> str:
        if not detection.results:
            raise UniAdapterError("give the right name as results[0].hypothesis.class_id")
        name = detection.results[0].hypothesis.class_id
        example = self.classifier.teach(self.recent.find(stamp_of(detection), detection.id), name)
        return self._kept(f"taught '{name}' as example {example}")

    def forget(self, text: Any) -> str:
        return self._kept(f"forgot {self.classifier.forget(text.data)} example(s) of '{text.data}'")

    def _kept(self, outcome: str) -> str:
        """A person's work is saved at once."""
        self.keeper.autosave(now=True)
        return f"{outcome}, but not saved: {self.keeper.problem}" if self.keeper.problem else outcome
