"""The data of the CLIPoint3D run: python -m benchmarks.simulated_scans DATA OUTPUT

PointDA-10's classes of ModelNet40. `source` is CAD from the training split, `target` is unlabelled
scans of other training shapes, and `test` is scans of the test split.
"""

import sys
from pathlib import Path

import numpy as np

from uniadapter_ros.training.augment import random_view, with_surroundings
from uniadapter_ros.training.corpus import read_shapes
from uniadapter_ros.vocabulary.presets import PRESETS

CLASSES = PRESETS["pointda10"]


def scan(xyz: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One noisy view, with a bit of floor, wall or clutter."""
    view = with_surroundings(random_view(xyz, rng), rng)
    return view + rng.normal(0, 0.015, view.shape)


def main(data: Path, output: Path) -> None:
    rng, names = np.random.default_rng(0), {name: name for name in CLASSES} | {"dresser": "cabinet"}
    train = [shape for part in (0, 1) for shape in read_shapes(data / f"modelnet40_train_{part}.npz", names)]
    test = read_shapes(data / "modelnet40_test.npz", names)
    output.mkdir(parents=True, exist_ok=True)
    for name, shapes, share in (
        ("source", train, slice(32)),
        ("target", train, slice(32, 96)),
        ("test", test, slice(20)),
    ):
        chosen = [shape for label in CLASSES for shape in [s for s in shapes if s.name == label][share]]
        clouds = [shape.xyz if name == "source" else scan(shape.xyz, rng) for shape in chosen]
        arrays = {"points": np.concatenate(clouds), "offsets": np.cumsum([0, *map(len, clouds)])}
        if name != "target":
            arrays |= {
                "labels": np.array([CLASSES.index(shape.name) for shape in chosen]),
                "class_names": np.array(CLASSES),
            }
        np.savez(output / f"{name}.npz", **arrays)  # type: ignore[arg-type]


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
