"""Labelled objects in one .npz file."""

import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from uniadapter_ros.errors import UniAdapterError
from uniadapter_ros.geometry.cloud import Cloud
from uniadapter_ros.inputs.formats.arrays import declared

MAX_POINTS = 100_000_000  # of a data set that is held in memory
_NUMBER_BYTES = 8  # that a number may come to take there


def check_array(name: str, shape: tuple[int, ...], dtype: np.dtype) -> None:
    """Refuse an array by its header, before any of it is read."""
    if math.prod(shape) * max(dtype.itemsize, _NUMBER_BYTES) > MAX_POINTS * 3 * _NUMBER_BYTES:
        raise ValueError(f"its {name} of shape {list(shape)} are past the limit of {MAX_POINTS:,} points")


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with np.load(path, allow_pickle=False) as archive:
            for key in archive.files:
                check_array(key, *declared(archive, key))
            yield archive
    except (KeyError, ValueError, IndexError, OSError, EOFError, TypeError, BadZipFile, zlib.error) as error:
        raise UniAdapterError(f"cannot read {path}: {error}") from error


def archive_clouds(path: Path) -> list[Cloud]:
    """`points` is [n, P, 3], or flat with [n + 1] `offsets`; `rgb`, if present, is laid out alike."""
    with _opened(path) as archive:
        points = archive["points"]
        flat = "offsets" in archive
        if points.shape[-1] != 3 or points.ndim != (2 if flat else 3):
            raise ValueError("points must be [n, P, 3], or [total, 3] with offsets")
        columns = [points]
        if "rgb" in archive:
            columns.append(archive["rgb"])
        if flat:
            columns = [np.split(column, archive["offsets"][1:-1]) for column in columns]
        return [Cloud(*values) for values in zip(*columns, strict=True)]


def read_archive(path: Path) -> tuple[list[Cloud], list[str], dict[str, np.ndarray]]:
    """The clouds, their names (`labels` index `class_names`), and the file's other arrays."""
    clouds = archive_clouds(path)
    with _opened(path) as archive:
        names = [str(name) for name in archive["class_names"][archive["labels"].ravel()]]
        if len(names) != len(clouds):
            raise ValueError(f"it has {len(clouds)} clouds but {len(names)} labels")
        return clouds, names, {name: archive[name] for name in archive if name not in ("points", "rgb")}
