"""What a full object memory costs: python -m benchmarks.memory_size"""

import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np

from benchmarks.timing import Row, show, side_by_side
from uniadapter_ros import Classifier, Frame, Pose, load_encoder
from uniadapter_ros.demo.scene import CAMERA_FRAME, ROOM, camera_pose, capture
from uniadapter_ros.encoders.base import Encoder

_SIZES = (1000, 10_000)
_FRAMES = 20
_ROOM = 6.0  # metres between copies of the demo's room


def filled(encoder: Encoder, frame: Frame, size: int) -> Classifier:
    """A classifier that remembers copies of the frame's objects, in rooms all around the frame's own."""
    classifier = Classifier(encoder, max_remembered=2 * size)
    classifier.observe(frame)
    contents = classifier.snapshot()
    rooms = size // len(contents.objects)
    side = int(np.sqrt(rooms)) + 1
    places = [_ROOM * (np.array([*divmod(n, side), 0]) - [side // 2, side // 2, 0]) for n in range(rooms)]
    copies = [
        each.moved(Pose(translation=place, frame="map")) for place in places for each in contents.objects
    ]
    classifier.restore(replace(contents, objects=tuple(replace(c, id=f"r{n}") for n, c in enumerate(copies))))
    return classifier


def player(classifier: Classifier, frames: list[Frame]) -> Callable[[], None]:
    """Plays the frames at 10 Hz, to and fro."""
    stamps = count(10**9, 10**8)

    def play() -> None:
        for frame in [*frames, *reversed(frames)]:
            classifier.observe(replace(frame, stamp=next(stamps)))

    return play


def once(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def main() -> None:
    encoder = load_encoder("builtin")
    poses = [replace(camera_pose(n / 10), frame="map") for n in range(_FRAMES)]
    frames = [Frame([capture(ROOM, pose, np.random.default_rng(0))], 1, CAMERA_FRAME, pose) for pose in poses]
    full = [filled(encoder, frames[0], size) for size in _SIZES]
    classifiers = [Classifier(encoder, remember=False), Classifier(encoder), *full]
    off, empty, *others = side_by_side(*(player(each, frames) for each in classifiers), rounds=3)
    played = 2 * _FRAMES
    rows = [Row("a frame of a moving camera, 10 objects", empty / played, off / played, "`remember` off")]
    for size, classifier, seconds in zip(_SIZES, full, others, strict=True):
        rows.append(Row(f"the same with {size:,} remembered", seconds / played, empty / played, "none"))
        rows.append(
            Row(
                "  naming them all, as after a change of classes",
                once(partial(list, classifier.listing)),
            )
        )
        rows.append(Row("  a search for a class", once(partial(classifier.search, "red mug"))))
        rows.append(Row("  a search for another name", once(partial(classifier.search, "kettle"))))
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "a.cache")
            seconds = once(partial(classifier.save, path))
            rows.append(Row(f"  saving {path.stat().st_size / 1e6:.0f} MB", seconds))
            rows.append(Row("  loading", once(partial(classifier.load, path))))
    show(rows)


if __name__ == "__main__":
    main()
