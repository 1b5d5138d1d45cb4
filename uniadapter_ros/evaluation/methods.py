"""Several methods side by side, on embeddings that are computed once and kept for a rerun."""

import hashlib
import sqlite3
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from uniadapter_ros.cache import file as cache_file
from uniadapter_ros.classifier import Classifier
from uniadapter_ros.encoders.base import Viewpoints
from uniadapter_ros.errors import StorageError
from uniadapter_ros.evaluation.metrics import Latency
from uniadapter_ros.settings import ADAPTERS

METHODS: dict[str, dict[str, Any]] = {name: {"adapter": name} for name in ADAPTERS}
METHODS["uni-adapter-no-smoothing"] = {"adapter": "uni-adapter", "smoothing": False}


class Bench(Classifier):
    """The node's classifier, which also remembers embeddings on disk and hands out the methods."""

    def __init__(
        self, given: Mapping[str, Any], methods: Sequence[str], folder: Path, cache: Path | None
    ) -> None:
        super().__init__(**given)
        self.warm_up()
        self.methods = list(dict.fromkeys(["none", self.settings.adapter, *methods]))
        self.encoding = Latency()  # an object
        self._start = cache_file.read(cache, self.memory.stored) if cache else self.snapshot()
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._store = sqlite3.connect(folder / "embeddings.sqlite", timeout=60)
            self._store.execute("PRAGMA synchronous = OFF")
            self._store.execute(
                "CREATE TABLE IF NOT EXISTS features (key BLOB PRIMARY KEY, seconds REAL, value BLOB)"
            )
        except (OSError, sqlite3.Error) as error:
            raise StorageError(f"cannot use {folder / 'embeddings.sqlite'}: {error}") from error

    def fresh(self, method: str) -> Classifier:
        """A classifier that starts as the node would, and encodes through this one."""
        settings = {**asdict(self.settings), **METHODS[method], "encoder": self.encoder}
        classifier = Classifier(**settings)
        classifier.encode = self.encode  # type: ignore[method-assign]
        classifier.restore(self._start)
        return classifier

    def close(self) -> None:
        self._store.close()

    def _features(self, clouds: Sequence[np.ndarray], viewpoints: Viewpoints) -> np.ndarray:
        if not hasattr(self, "_store"):  # warming up
            return super()._features(clouds, viewpoints)
        parts = "point-cache" in self.methods
        recipe = hashlib.blake2b(f"{self.encoder.recipe} {parts}".encode())
        keys = []
        for cloud, viewpoint in zip(clouds, viewpoints, strict=True):
            key = recipe.copy()
            key.update(cloud.tobytes() + (b"" if viewpoint is None else viewpoint.tobytes()))
            keys.append(key.digest()[:20])
        query = "SELECT seconds, value FROM features WHERE key = ?"
        rows = [self._store.execute(query, (key,)).fetchone() for key in keys]
        missing = [n for n, row in enumerate(rows) if row is None]
        for start in range(0, len(missing), self.settings.batch_size):
            batch, began = missing[start : start + self.settings.batch_size], time.perf_counter()
            features = self.encoder.features(
                [clouds[n] for n in batch], [viewpoints[n] for n in batch], parts
            )
            seconds = (time.perf_counter() - began) / len(batch)
            for n, value in zip(batch, features, strict=True):
                rows[n] = seconds, value.astype(np.float32).tobytes()
            with self._store:
                self._store.executemany(
                    "INSERT OR REPLACE INTO features VALUES (?, ?, ?)", [(keys[n], *rows[n]) for n in batch]
                )
        for seconds, _ in rows:
            self.encoding.add(seconds)
        return np.stack(
            [np.frombuffer(value, np.float32).reshape(-1, self.encoder.dimension) for _, value in rows]
        )
