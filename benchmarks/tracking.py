"""Tracks against frame by frame, under a moving camera: python -m benchmarks.tracking"""

from dataclasses import replace
from itertools import pairwise

from uniadapter_ros import Classifier, load_encoder
from uniadapter_ros.demo.scene import ROOM, Placed, scene_records
from uniadapter_ros.inputs.frames import read_frame
from uniadapter_ros.inputs.transforms import TransformTree
from uniadapter_ros.support.printing import print_table

# The demo's room with ten more objects, some of them small, distant or partly hidden.
OBJECTS = (
    *ROOM,
    Placed("stool", -1.75, 1.0),
    Placed("stool", 1.9, 0.9),
    Placed("chair", 0.1, 0.95, yaw=10),
    Placed("chair", -2.1, 1.8, yaw=40),
    Placed("vase", -0.55, 0.25, 0.74),
    replace(ROOM[6], x=0.05, y=-0.22, scale=0.7),
    replace(ROOM[7], x=0.35, y=0.28, scale=0.8),
    replace(ROOM[8], x=0.58, y=-0.2, yaw=140),
    Placed("vase", 2.3, 1.7, scale=2.2),
    Placed("lamp", -1.95, 2.6),
)


def measure(frames: int) -> dict[str, tuple[int, int, int, float]]:
    """Encoder calls, label changes, id changes and accuracy, with ids renumbered in every frame."""
    encoder, tree = load_encoder(), TransformTree()
    modes = {"tracks": Classifier(encoder), "frame by frame": Classifier(encoder, tracking=False)}
    history: dict[str, list[list[tuple[str, str]]]] = {mode: [[] for _ in OBJECTS] for mode in modes}
    records = scene_records(range(frames), objects=OBJECTS, renumber=True)
    for transforms, cloud, truth in zip(records, records, records, strict=True):
        tree.add(transforms.message.transforms, static=False)
        frame = read_frame([cloud.message], tree, modes["tracks"].settings)[0]
        assert frame
        index = {detection.id: n for n, detection in enumerate(truth.message.detections)}
        for mode, classifier in modes.items():
            for prediction in classifier.observe(frame):
                history[mode][index[prediction.observation.id or ""]].append(
                    (prediction.label, prediction.id)
                )

    def changes(mode: str, column: int) -> int:
        return sum(a[column] != b[column] for seen in history[mode] for a, b in pairwise(seen))

    def accuracy(mode: str) -> float:
        right = [
            label == placed.name
            for placed, seen in zip(OBJECTS, history[mode], strict=True)
            for label, _ in seen
        ]
        return round(100 * sum(right) / len(right), 1)

    return {
        mode: (c.counters.counts["encoded"], changes(mode, 0), changes(mode, 1), accuracy(mode))
        for mode, c in modes.items()
    }


if __name__ == "__main__":
    print_table(
        [
            ["", "encoder calls", "label changes", "id changes", "accuracy"],
            *([mode, *row] for mode, row in measure(200).items()),
        ]
    )
