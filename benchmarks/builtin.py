"""The figures of the model card, by shape alone: python -m benchmarks.builtin DATA"""

import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from uniadapter_ros import Classifier, load_encoder
from uniadapter_ros.evaluation.archives import read_archive
from uniadapter_ros.evaluation.metrics import Score
from uniadapter_ros.support.printing import print_table
from uniadapter_ros.training.augment import random_view, with_surroundings
from uniadapter_ros.training.corpus import HELD_OUT_CLASSES, read_shapes
from uniadapter_ros.vocabulary.presets import PRESETS

ROOM_CLASSES = (
    "bed",
    "bookshelf",
    "chair",
    "desk",
    "door",
    "dresser",
    "monitor",
    "sink",
    "sofa",
    "table",
    "toilet",
)
TURNTABLE = {
    "coffee_mug": "mug",
    "spray": "bottle",
}  # the classes that builtin has a name for


def scan(xyz: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One noisy view, with a bit of floor, wall or clutter."""
    view = with_surroundings(random_view(xyz, rng), rng)
    return view + rng.normal(0, 0.015, view.shape)


def main(data: Path) -> None:
    encoder, rng, lines = load_encoder(), np.random.default_rng(0), []

    def measure(
        title: str, clouds: Sequence[np.ndarray], names: Sequence[str], classes: Sequence[str]
    ) -> None:
        order, scores = rng.permutation(len(names)), {"none": Score(), "robust": Score()}
        for adapter, score in scores.items():
            for n, p in zip(
                order,
                Classifier(
                    encoder, classes=classes, adapter=adapter, use_size=False, reject_unknown=False
                ).classify(clouds[n] for n in order),
                strict=True,
            ):
                score.add(p, names[n])
        lines.append(
            [
                title,
                len(names),
                len(classes),
                *(f"{s.accuracy:.1f} / {s.calibration_error:.3f}" for s in scores.values()),
            ]
        )

    test = read_shapes(data / "modelnet40_test.npz")
    names, turned = (
        [s.name for s in test],
        [Rotation.from_euler("z", rng.uniform(0, 7)).apply(s.xyz) for s in test],
    )
    measure("ModelNet40 test, random yaw", turned, names, PRESETS["modelnet40"])
    measure("its one-sided views", [random_view(xyz, rng) for xyz in turned], names, PRESETS["modelnet40"])
    room = [s for s in test if s.name in ROOM_CLASSES]
    measure(
        "its furniture as noisy views with clutter",
        [scan(s.xyz, rng) for s in room],
        [s.name for s in room],
        ROOM_CLASSES,
    )
    clouds, labels, _ = read_archive(data / "kinect_turntable.npz")
    known = [n for n, label in enumerate(labels) if label in TURNTABLE]
    measure(
        "kinect_turntable: mugs and spray bottles",
        [clouds[n].xyz for n in known],
        [TURNTABLE[labels[n]] for n in known],
        PRESETS["tabletop"],
    )
    clouds, labels, _ = read_archive(data / "dales_objects.npz")
    measure("dales_objects", [cloud.xyz for cloud in clouds], labels, sorted(set(labels)))
    new = read_shapes(data / "infomr_shapes.npz", HELD_OUT_CLASSES)
    measure(
        "classes held out of training",
        [s.xyz for s in new],
        [s.name for s in new],
        sorted(HELD_OUT_CLASSES.values()),
    )
    print_table([["set", "objects", "classes", "none: accuracy / ECE", "robust"], *lines])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
