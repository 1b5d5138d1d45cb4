"""Labelled objects in one .npz file."""

from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from uniadapter_ros.clouds.cloud import Cloud
from uniadapter_ros.errors import UniAdapterError


def read_archive(path: Path) -> tuple[list[Cloud], list[str], dict[str, np.ndarray]]:
    """The clouds, their class names, and the file's other arrays.

    `points` is [n, P, 3], or flat with [n + 1] `offsets`; `rgb`, if present, is laid out alike.
    `labels` index `class_names`.
    """
    try:
        with np.load(path, allow_pickle=False) as archive:
            arrays = dict(archive)
        points, colours = arrays.pop("points"), arrays.pop("rgb", None)
        names = [str(name) for name in arrays["class_names"][arrays["labels"].ravel()]]
        if "offsets" in arrays:
            points = np.split(points, arrays["offsets"][1:-1])
            colours = colours if colours is None else np.split(colours, arrays["offsets"][1:-1])
        if len(points) != len(names) or any(x.ndim != 2 or x.shape[1] != 3 for x in points):
            raise ValueError("points must hold one [P, 3] cloud for each label")
    except KeyError as error:
        raise UniAdapterError(f"{path} has no array {error}") from error
    except (ValueError, IndexError, OSError, EOFError, TypeError, BadZipFile) as error:
        raise UniAdapterError(f"cannot read {path}: {error}") from error
    return (
        [Cloud(xyz, None if colours is None else colours[n]) for n, xyz in enumerate(points)],
        names,
        arrays,
    )
