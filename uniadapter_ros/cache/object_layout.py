"""Remembered objects as a header and arrays. docs/architecture.md lists them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from uniadapter_ros.encoders.embedding import Embedding
from uniadapter_ros.objects.surface import Surface
from uniadapter_ros.recognition.remembered import Remembered
from uniadapter_ros.support.storage import Arrays

_PREFIX = "objects/"


def pack(objects: Sequence[Remembered]) -> tuple[list[dict[str, Any]], Arrays]:
    """All objects share a few long arrays, in the order of their entries."""
    columns: defaultdict[str, list[np.ndarray]] = defaultdict(list)
    for remembered in objects:
        for name, rows in _rows_of(remembered):
            columns[_PREFIX + name].append(rows)
    return [_entry(each) for each in objects], {name: np.concatenate(rows) for name, rows in columns.items()}


def unpack(entries: Sequence[dict[str, Any]], arrays: Arrays) -> tuple[Remembered, ...]:
    """Raises LookupError, TypeError, AttributeError or ValueError on what `pack` would not write."""
    reader = _Reader(arrays)
    return tuple(reader.remembered(entry) for entry in entries)


def _entry(remembered: Remembered) -> dict[str, Any]:
    return {
        "id": remembered.id,
        "frame": remembered.frame,
        "stamp": int(remembered.stamp),  # a program may have given a float, or a NumPy number
        "surfaces": [
            {"points": len(each), "coloured": each.rgb is not None} for each in _surfaces(remembered)
        ],
        "has_vantage": remembered.vantage is not None,
        "in_metres": bool(remembered.in_metres),
        "photographed": {key: each.photo is not None for key, each in remembered.views.items()},
        "whole": remembered.whole and remembered.whole.fingerprint,
    }


def _surfaces(remembered: Remembered) -> list[Surface]:
    """Its points, and then those of its best view if they are others."""
    return list(dict.fromkeys([remembered.surface, remembered.view]))


def _rows_of(remembered: Remembered) -> Iterator[tuple[str, np.ndarray]]:
    for surface in _surfaces(remembered):
        yield "scales", np.array([[*surface.centre, surface.radius, surface.spacing]])
        yield "xyz", surface.unit_xyz
        if surface.rgb is not None:
            yield "rgb", surface.rgb
    if remembered.vantage is not None:
        yield "vantages", remembered.vantage[None]
    for embedding in filter(None, [*remembered.views.values(), remembered.whole]):
        yield f"vectors/{embedding.fingerprint}", embedding.views
        if embedding.photo is not None:
            yield f"vectors/{embedding.fingerprint}", embedding.photo[None]


class _Reader:
    """Takes rows from the arrays in the order in which `_rows_of` gave them."""

    def __init__(self, arrays: Arrays) -> None:
        self._arrays = {
            name[len(_PREFIX) :]: rows for name, rows in arrays.items() if name.startswith(_PREFIX)
        }
        self._used: Counter[str] = Counter()
        for name, rows in self._arrays.items():
            shaped = rows.ndim == 2 and (rows.shape[1] == 3 or name not in ("xyz", "rgb", "vantages"))
            if not (shaped and np.isfinite(rows).all()):
                raise ValueError(f"{_PREFIX}{name} is broken")

    def remembered(self, entry: dict[str, Any]) -> Remembered:
        id = entry["id"]
        frame = entry["frame"]
        stamp = entry["stamp"]
        if not (isinstance(id, str) and isinstance(frame, str) and isinstance(stamp, int)):
            raise ValueError("an object's id, frame or stamp is of the wrong type")
        surfaces = [self._surface(**each) for each in entry["surfaces"]]
        return Remembered(
            id,
            frame,
            stamp,
            surface=surfaces[0],
            view=surfaces[-1],
            vantage=self._take("vantages", 1)[0] if entry["has_vantage"] else None,
            in_metres=bool(entry["in_metres"]),
            views={key: self._embedding(key, photo) for key, photo in entry["photographed"].items()},
            whole=self._embedding(entry["whole"], False) if entry["whole"] else None,
        )

    def _surface(self, points: int, coloured: bool) -> Surface:
        x, y, z, radius, spacing = self._take("scales", 1)[0].tolist()
        if min(radius, spacing) <= 0:
            raise ValueError("an object has no size")
        rgb = self._take("rgb", points) if coloured else None
        return Surface(self._take("xyz", points), rgb, np.array([x, y, z]), radius, spacing)

    def _embedding(self, fingerprint: str, photographed: bool) -> Embedding:
        name = f"vectors/{fingerprint}"
        views = self._take(name, 1)
        photo = self._take(name, 1)[0] if photographed else None
        return Embedding(fingerprint, views, photo=photo)

    def _take(self, name: str, count: int) -> np.ndarray:
        start = self._used[name]
        self._used[name] += count
        rows = self._arrays[name][start : start + count]
        if count < 1 or len(rows) != count:
            raise ValueError(f"{_PREFIX}{name} is too short")
        return rows
