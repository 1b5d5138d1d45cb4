"""The data of the CLIPoint3D run: python -m benchmarks.room_scans DATA OUTPUT

`source` is CAD from ModelNet40's training split. `target` is real furniture with no labels, and `test` is the
furniture of other rooms.
"""

import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.real_sets import room_objects
from uniadapter_ros.training.corpus import read_shapes

CLASSES = ("chair", "door", "lamp", "sofa", "table")
_SHOTS = 32
_TEST_ROOMS = ("scene0002", "scene0008")


def save(path: Path, objects: Sequence[tuple[np.ndarray, str]], labelled: bool = True) -> None:
    clouds = [xyz for xyz, _ in objects]
    arrays = {"points": np.concatenate(clouds), "offsets": np.cumsum([0, *map(len, clouds)])}
    if labelled:
        arrays["labels"] = np.array([CLASSES.index(name) for _, name in objects])
        arrays["class_names"] = np.array(CLASSES)
    np.savez(path, **arrays)  # type: ignore[arg-type]


def main(data: Path, output: Path) -> None:
    output.mkdir(parents=True, exist_ok=True)
    shapes = [shape for part in (0, 1) for shape in read_shapes(data / f"modelnet40_train_{part}.npz")]
    source = [[(shape.xyz, name) for shape in shapes if shape.name == name][:_SHOTS] for name in CLASSES]
    save(output / "source.npz", [each for own in source for each in own])
    for split in ("target", "test"):
        scans = sorted((data / "rooms").glob("*.npz"))
        own_scans = [path for path in scans if path.name.startswith(_TEST_ROOMS) == (split == "test")]
        objects = [(each.points, name) for each, name in room_objects(own_scans, CLASSES)]
        save(output / f"{split}.npz", objects, labelled=split == "test")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
