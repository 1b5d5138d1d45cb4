"""The container of caches, bundles and weights: safetensors, a JSON header and a checksum."""

import glob
import hashlib
import json
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from uniadapter_ros.errors import StorageError

FORMAT_VERSION = 2

Arrays = dict[str, np.ndarray]


def digest(arrays: Mapping[str, np.ndarray], text: str = "") -> str:
    """SHA-256 of `text` and of every array's name, type, shape and bytes."""
    total = hashlib.sha256(text.encode())
    for name, array in sorted(arrays.items()):
        total.update(f"{name}{array.dtype}{array.shape}".encode())
        total.update(array.reshape(-1).view(np.uint8).data)
    return total.hexdigest()


def replace_file(path: Path, content: bytes) -> None:
    """Write `path` so that a crash or a full disk leaves the old content or the new, whole."""
    path = path.resolve()  # a symbolic link keeps pointing at the file
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.tmp") as folder:
            draft = Path(folder, "draft")
            with draft.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            rename(draft, path)
    except OSError as error:
        raise StorageError(f"cannot write {path}: {error.strerror}") from error


def rename(source: Path, target: Path) -> None:
    """A rename that outlasts a power cut."""
    source.replace(target)
    folder = os.open(target.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def abandoned_drafts(path: Path) -> list[Path]:
    """Folders that `replace_file` left beside `path` when its process was killed."""
    path = path.resolve()
    return list(path.parent.glob(f".{glob.escape(path.name)}.tmp*"))


def write(path: Path, kind: str, header: Mapping[str, Any], arrays: Arrays) -> None:
    """Atomically store `arrays` and the JSON-able `header` as a file of this `kind`."""
    from safetensors.numpy import save

    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    text = json.dumps({"kind": kind, "version": FORMAT_VERSION, **header})
    replace_file(path, save(arrays, {"uniadapter": text, "sha256": digest(arrays, text)}))


def read(path: Path, kind: str) -> tuple[dict[str, Any], Arrays]:
    """Return the header and arrays of a file that `write` made."""
    from safetensors import SafetensorError, safe_open

    if not path.is_file():
        raise StorageError(f"there is no {kind} file at {path}")
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            if "uniadapter" not in metadata:
                raise StorageError(f"{path} is not a uniadapter {kind}")
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except OSError as error:
        raise StorageError(f"cannot read {path}: {error}") from error
    except (SafetensorError, TypeError, AttributeError) as error:
        raise StorageError(f"{path} is damaged, or is not a uniadapter {kind} ({error})") from error
    if digest(arrays, metadata["uniadapter"]) != metadata.get("sha256"):
        raise StorageError(f"{path} is damaged: its checksum does not match")
    header = json.loads(metadata["uniadapter"])
    if header["kind"] != kind:
        raise StorageError(f"{path} is a uniadapter {header['kind']}, not a {kind}")
    if header["version"] > FORMAT_VERSION:
        raise StorageError(
            f"{path} has format version {header['version']} and this release reads up to "
            f"{FORMAT_VERSION}: upgrade uniadapter_ros"
        )
    return header, arrays
