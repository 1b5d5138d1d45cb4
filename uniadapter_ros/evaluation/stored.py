"""Embeddings that are computed once and kept on disk, for every method and for a rerun."""

import hashlib
import sqlite3
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from uniadapter_ros.encoders.base import Encoder, Viewpoints
from uniadapter_ros.encoders.embedding import Embedding
from uniadapter_ros.errors import StorageError
from uniadapter_ros.evaluation.metrics import Latency


class Row(NamedTuple):
    """One embedding as it is stored."""

    seconds: float  # that it took
    views: bytes
    parts: bytes


class EmbeddingStore:
    def __init__(self, path: Path) -> None:
        self._lock = threading.Lock()  # slow encoders have a thread of their own
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(path, timeout=60, check_same_thread=False)
            self._database.execute("PRAGMA synchronous = OFF")
            self._database.execute(
                "CREATE TABLE IF NOT EXISTS embeddings "
                "(key BLOB PRIMARY KEY, seconds REAL, views BLOB, parts BLOB)"
            )
        except (OSError, sqlite3.Error) as error:
            raise StorageError(f"cannot use {path}: {error}") from error

    def get(self, keys: Sequence[bytes]) -> dict[bytes, Row]:
        query = "SELECT seconds, views, parts FROM embeddings WHERE key = ?"
        with self._lock:
            found = {key: self._database.execute(query, (key,)).fetchone() for key in keys}
        return {key: Row(*values) for key, values in found.items() if values}

    def put(self, rows: dict[bytes, Row]) -> None:
        values = [(key, *row) for key, row in rows.items()]
        with self._lock, self._database:
            self._database.executemany("INSERT OR REPLACE INTO embeddings VALUES (?, ?, ?, ?)", values)

    def close(self) -> None:
        with self._lock:
            self._database.close()


class StoredEncoder(Encoder):
    """Stands for an encoder, which it asks only for what the store lacks."""

    def __init__(self, encoder: Encoder, store: EmbeddingStore, parts: bool) -> None:
        """With `parts`, every embedding has them, so that one serves all methods."""
        self.latency = Latency()  # an object
        self._encoder = encoder
        self._store = store
        self._parts = parts
        self.reads_photos = encoder.reads_photos
        self._lock = threading.Lock()  # or `embed` would hold the other encoder's while it asks that one

    def __getattr__(self, name: str) -> Any:
        return getattr(self._encoder, name)

    @property
    def description(self) -> str:
        return self._encoder.description

    def adjusted(self, class_embeddings: np.ndarray) -> np.ndarray:
        return self._encoder.adjusted(class_embeddings)

    def embed_photos(self, photos: Sequence[np.ndarray]) -> np.ndarray:
        keys = [self._key(photo, None) for photo in photos]
        rows = self._store.get(keys)
        for key, photo in zip(keys, photos, strict=True):
            if key not in rows:
                rows[key] = Row(0.0, _bytes(self._encoder.embed_photos([photo])), b"")
                self._store.put({key: rows[key]})
        return np.concatenate([self._array(rows[key].views) for key in keys])

    def _embed(self, clouds: list[np.ndarray], viewpoints: Viewpoints, parts: bool) -> list[Embedding]:
        keys = [self._key(cloud, viewpoint) for cloud, viewpoint in zip(clouds, viewpoints, strict=True)]
        rows = self._store.get(keys)
        if missing := [n for n, key in enumerate(keys) if key not in rows]:
            made = self._encode([clouds[n] for n in missing], [viewpoints[n] for n in missing])
            new = {keys[n]: row for n, row in zip(missing, made, strict=True)}
            self._store.put(new)
            rows |= new
        for key in keys:
            self.latency.add(rows[key].seconds)
        return [self._embedding(rows[key]) for key in keys]

    def _encode(self, clouds: list[np.ndarray], viewpoints: Viewpoints) -> list[Row]:
        began = time.perf_counter()
        embeddings = self._encoder.embed(clouds, viewpoints, self._parts)
        seconds = (time.perf_counter() - began) / len(clouds)
        return [Row(seconds, _bytes(each.views), _bytes(each.parts)) for each in embeddings]

    def _embedding(self, row: Row) -> Embedding:
        parts = self._array(row.parts) if row.parts else None
        return Embedding(self.fingerprint, self._array(row.views), parts)

    def _key(self, cloud: np.ndarray, viewpoint: np.ndarray | None) -> bytes:
        key = hashlib.blake2b(f"{self._encoder.recipe} {self._parts}".encode(), digest_size=20)
        key.update(cloud.tobytes() + _bytes(viewpoint))
        return key.digest()

    def _array(self, data: bytes) -> np.ndarray:
        return np.frombuffer(data, np.float32).reshape(-1, self.dimension).copy()


def _bytes(array: np.ndarray | None) -> bytes:
    return b"" if array is None else array.astype(np.float32).tobytes()
