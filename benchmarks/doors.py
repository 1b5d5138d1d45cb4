"""Each way in, at its usual size and at ten times that: python -m benchmarks.doors DATA

Times are the processor's, and the baseline of a large input is ten usual ones.
"""

import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import laspy
import numpy as np

from benchmarks.images import Shot, shots
from benchmarks.timing import Row, show
from uniadapter_ros import Classifier, Frame
from uniadapter_ros.inputs.files import read_cloud
from uniadapter_ros.settings import Settings

_POINTS = 300_000
_ZOOM = 3  # nine times the pixels
_ROUNDS = 3


def _seconds(action: Callable[[], object]) -> float:
    times = []
    for _ in range(_ROUNDS):
        began = time.process_time()
        action()
        times.append(time.process_time() - began)
    return min(times)


def _pair(
    what: str, usual: Callable[[], object], large: Callable[[], object], times: int = 10
) -> Iterator[Row]:
    seconds = _seconds(usual)
    yield Row(what, seconds)
    yield Row(f"  {times} times as large", _seconds(large), times * seconds, f"{times} usual ones")


def _zoomed(shot: Shot) -> Shot:
    colour, depth, mask = (image.repeat(_ZOOM, 0).repeat(_ZOOM, 1) for image in shot[:3])
    return Shot(colour, depth, mask, shot.intrinsics * [[_ZOOM], [_ZOOM], [1]])


def _diced(shot: Shot) -> Shot:
    """With each mask cut into ten bands."""
    mask = np.zeros_like(shot.mask)
    for id in np.unique(shot.mask)[1:].tolist():
        rows, columns = np.nonzero(shot.mask == id)
        mask[rows, columns] = 10 * id + 10 * np.arange(len(rows)) // len(rows)
    return shot._replace(mask=mask)


def images(data: Path) -> Iterator[Row]:
    classifier = Classifier("builtin", tracking=False)

    def observe(shot: Shot, masked: bool = True) -> None:
        mask = shot.mask if masked else None
        classifier.observe(
            Frame.from_images(shot.depth, shot.intrinsics, shot.colour, mask, frame_id="optical")
        )

    usual = next(shots(data))
    large = _zoomed(usual)
    yield from _pair("640 x 480, 10 masks", partial(observe, usual), partial(observe, large), _ZOOM**2)
    yield from _pair(
        "640 x 480, no masks", partial(observe, usual, False), partial(observe, large, False), _ZOOM**2
    )
    yield from _pair("10 masks, then 100", partial(observe, usual), partial(observe, _diced(usual)))


def _write(path: Path, count: int) -> Path:
    xyz = np.random.default_rng(0).uniform(1, 2, (count, 3)).astype("<f4")
    pcd = f"FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nWIDTH {count}\nHEIGHT 1\nPOINTS {count}\nDATA binary\n"
    ply = f"ply\nformat binary_little_endian 1.0\nelement vertex {count}\n"
    ply += "property float x\nproperty float y\nproperty float z\nend_header\n"
    if header := {".pcd": pcd, ".ply": ply}.get(path.suffix):
        path.write_bytes(header.encode() + xyz.tobytes())
    elif path.suffix == ".csv":
        np.savetxt(path, xyz, "%.4f", ",", header="x,y,z", comments="")
    else:
        scan = laspy.create()
        scan.xyz = xyz
        scan.write(path)
    return path


def files() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        for suffix in (".pcd", ".ply", ".las", ".laz", ".csv"):
            paths = [_write(Path(folder, f"{count}{suffix}"), count) for count in (_POINTS, 10 * _POINTS)]
            usual, large = (partial(read_cloud, path, Settings()) for path in paths)
            yield from _pair(f"{suffix} of {_POINTS:,} points", usual, large)


if __name__ == "__main__":
    show([*images(Path(sys.argv[1])), *files()])
