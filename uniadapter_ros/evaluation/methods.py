"""Several methods side by side, on the same embeddings."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from uniadapter_ros.classifier import Classifier
from uniadapter_ros.encoders import load_encoders
from uniadapter_ros.evaluation.stored import EmbeddingStore, StoredEncoder
from uniadapter_ros.settings import ADAPTERS

BASELINE = "none"  # the method that does not adapt
METHODS: dict[str, dict[str, Any]] = {name: {"adapter": name} for name in ADAPTERS}
METHODS["uni-adapter-no-smoothing"] = {"adapter": "uni-adapter", "smoothing": False}


def judged_method(methods: Sequence[str]) -> str | None:
    """Of a bench's methods, the one that stands for adapting: the configured adapter, or else the first."""
    return next((method for method in methods if method != BASELINE), None)


class Bench:
    """Hands out the node's classifier under each method."""

    def __init__(
        self, given: Mapping[str, Any], methods: Sequence[str], folder: Path, cache: Path | None
    ) -> None:
        encoders, self.settings = load_encoders(given)
        self.methods = list(dict.fromkeys([BASELINE, self.settings.adapter, *methods]))
        with Classifier.starting(encoders, self.settings) as plain:
            if cache:
                plain.load(cache)
        plain.warm_up()
        self.classes = plain.classes
        self.description = plain.description
        self._start = plain.snapshot()
        self._store = EmbeddingStore(folder / "embeddings.sqlite")
        parts = "point-cache" in self.methods
        self.encoders = [StoredEncoder(encoder, self._store, parts) for encoder in plain.encoders]

    def fresh(self, method: str) -> Classifier:
        """A classifier that starts as the node would."""
        with Classifier.starting(self.encoders, self.settings.updated(METHODS[method])) as classifier:
            classifier.restore(self._start)
        return classifier

    def close(self) -> None:
        self._store.close()
