"""The cache file: every adapter's state by class name, and the taught examples."""

import fcntl
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from uniadapter_ros.adapters.base import AdapterState
from uniadapter_ros.adapters.prototypes import condense
from uniadapter_ros.errors import StorageError
from uniadapter_ros.objects.observation import Object
from uniadapter_ros.recognition.taught import Example
from uniadapter_ros.support import storage
from uniadapter_ros.vocabulary.classes import class_key

KIND = "cache"


class CacheInUseError(StorageError):
    """Another process has claimed the file."""


@dataclass
class Cache:
    """All that was learned with one encoder. A state's owners index `classes`.

    It keeps the rows of classes and adapters that are not in use, so that changing either, and
    changing back, loses nothing.
    """

    encoder: str
    fingerprint: str
    classes: list[str] = field(default_factory=list)
    states: dict[str, AdapterState] = field(default_factory=dict)
    examples: list[Example] = field(default_factory=list)
    forgotten: list[str] = field(default_factory=list)  # example ids, lest a merge bring them back

    def state_for(self, adapter: str, names: Sequence[str]) -> AdapterState:
        """The rows of these classes, with owners that index `names`."""
        state = self.states.get(adapter, AdapterState())
        index = {class_key(name): n for n, name in enumerate(names)}
        owners = np.array([index.get(name, -1) for name in self.classes], np.int64)[state.owners]
        return replace(state, owners=owners).select(owners >= 0)

    def with_state(
        self, adapter: str, names: Sequence[str], state: AdapterState, keep: bool = False
    ) -> "Cache":
        """A copy in which `state`, whose owners index `names`, replaces (or joins) their rows."""
        keys = [class_key(name) for name in names]
        index = {key: n for n, key in enumerate(dict.fromkeys([*self.classes, *keys]))}
        places = np.array([index[key] for key in keys], np.int64)
        old, new = self.states.get(adapter, AdapterState()), replace(state, owners=places[state.owners])
        old = old if keep else old.select(~np.isin(old.owners, places))
        if len(old.owners):
            rows = {name: np.concatenate([new.rows[name], old.rows[name]]) for name in new.rows}
            new = AdapterState(np.concatenate([new.owners, old.owners]), rows)
        return replace(self, classes=list(index), states={**self.states, adapter: new})

    def with_examples_of(self, other: "Cache") -> "Cache":
        """A copy with the examples of both, less those that either has forgotten."""
        forgotten = dict.fromkeys([*self.forgotten, *other.forgotten])
        examples = {example.id: example for example in self.examples}
        for example in other.examples:
            item = (
                example.item
                if other.fingerprint == self.fingerprint
                else replace(example.item, features=None)
            )
            examples.setdefault(example.id, replace(example, item=item))
        return replace(
            self, examples=[e for e in examples.values() if e.id not in forgotten], forgotten=list(forgotten)
        )

    def without(self, target: str) -> "Cache":
        """A copy without the example of this id, or the examples of this name."""
        ids = [
            e.id for e in self.examples if target.strip() == e.id or class_key(target) == class_key(e.name)
        ]
        if not ids:
            raise StorageError(f"nothing was taught under the name or id '{target}'")
        return self.with_examples_of(Cache(self.encoder, self.fingerprint, forgotten=ids))

    def summary(self) -> dict[str, Any]:
        """What it holds, for JSON."""
        prototypes = {
            adapter: {self.classes[k]: int(n) for k, n in enumerate(np.bincount(state.owners)) if n}
            for adapter, state in self.states.items()
        }
        taught = [{"id": e.id, "name": e.name, "points": len(e.item.xyz)} for e in self.examples]
        return {
            "encoder": self.encoder,
            "fingerprint": self.fingerprint,
            "prototypes": prototypes,
            "taught": taught,
        }


def merge(caches: Sequence[Cache], per_class: int) -> Cache:
    """Several robots' caches as one. Methods that keep no prototypes take the first's state."""
    merged = caches[0]
    for cache in caches[1:]:
        if cache.fingerprint != merged.fingerprint:
            raise StorageError(
                f"cannot merge caches of different encoders: {_owner(merged)} and {_owner(cache)}"
            )
        merged = merged.with_examples_of(cache)
        for adapter, state in cache.states.items():
            if "counts" in state.rows or adapter not in merged.states:
                merged = merged.with_state(adapter, cache.classes, state, keep=True)
    return replace(
        merged,
        states={
            name: condense(s, per_class) if "counts" in s.rows else s for name, s in merged.states.items()
        },
    )


def _owner(cache: Cache) -> str:
    return f"{cache.encoder} ({cache.fingerprint})"


def path_for(node: str, cache_path: str, cache: Cache) -> Path:
    """The `cache_path` setting, or by default one file for each node name and encoder."""
    home = Path(os.environ.get("ROS_HOME") or "~/.ros")
    default = home / "uniadapter" / node.strip("/") / f"{cache.encoder}-{cache.fingerprint}.cache"
    return Path(cache_path or default).expanduser()


def read(path: Path, like: Cache | None = None) -> Cache:
    """The cache in a file; with `like`, only if it belongs to the same encoder."""
    header, arrays = storage.read(path, KIND)
    try:
        cache = Cache(
            header["encoder"], header["fingerprint"], header["classes"], forgotten=header["forgotten"]
        )
        for adapter, names in header["adapters"].items():
            rows = {name: arrays[f"{adapter}/{name}"] for name in names}
            cache.states[adapter] = AdapterState(arrays[f"{adapter}/owners"], rows)
        for entry in header["examples"]:
            own = {
                name: arrays.get(f"example/{entry['id']}/{name}") for name in ("rgb", "viewpoint", "features")
            }
            item = Object(arrays[f"example/{entry['id']}/xyz"], radius=entry["radius"], **own)  # type: ignore[arg-type]
            cache.examples.append(Example(entry["name"], item, entry["id"]))
    except (KeyError, TypeError, AttributeError) as error:
        raise StorageError(f"{path} is damaged: {error!r}") from error
    if like and cache.fingerprint != like.fingerprint:
        raise StorageError(
            f"{path} belongs to the encoder {_owner(cache)}, not {_owner(like)}; its taught examples "
            "can be carried over with `uniadapter teach --from-cache`"
        )
    return cache


def write(path: Path, cache: Cache) -> None:
    """Replace the file atomically, unless it is something other than this encoder's cache."""
    if path.exists() and path.stat().st_size:
        try:
            read(path, cache)
        except StorageError as error:
            raise StorageError(
                f"{error}. It is not overwritten: move it away, or choose another path"
            ) from error
    arrays: storage.Arrays = {}
    for adapter, state in cache.states.items():
        arrays |= {
            f"{adapter}/{name}": array for name, array in {**state.rows, "owners": state.owners}.items()
        }
    for example in cache.examples:
        for name in ("xyz", "rgb", "viewpoint", "features"):
            if (array := getattr(example.item, name)) is not None:
                arrays[f"example/{example.id}/{name}"] = array
    header = {
        "encoder": cache.encoder,
        "fingerprint": cache.fingerprint,
        "classes": cache.classes,
        "adapters": {adapter: list(state.rows) for adapter, state in cache.states.items()},
        "examples": [{"id": e.id, "name": e.name, "radius": e.item.radius} for e in cache.examples],
        "forgotten": cache.forgotten,
    }
    storage.write(path, KIND, header, arrays)


class Claim:
    """The sole right to write a file, until it is closed or the process ends."""

    def __init__(self, path: Path) -> None:
        path = path.resolve()
        self._path = path.with_name(f".{path.name}.lock")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._lock = self._path.open("ab")
        except OSError as error:
            raise StorageError(f"cannot write {path}: {error.strerror}") from error
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if not os.path.samestat(os.fstat(self._lock.fileno()), self._path.stat()):
                raise BlockingIOError  # its holder has just removed it, and another has made a new one
        except OSError as error:
            self._lock.close()
            raise CacheInUseError(
                f"{path} is in use by another node or program: give each its own path"
            ) from error
        for draft in storage.abandoned_drafts(path):
            shutil.rmtree(draft, ignore_errors=True)

    def close(self) -> None:
        if not self._lock.closed:
            with suppress(OSError):
                self._path.unlink()
            self._lock.close()

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        self.close()
