"""The command, each use beside the least that it could cost or a tenth of its input."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.timing import Row, side_by_side
from uniadapter_ros.demo.furniture import MESHES, surface_points
from uniadapter_ros.demo.scene import ROOM, camera_pose, capture, scene_records
from uniadapter_ros.inputs.recording import write_bag
from uniadapter_ros.objects.segment import segment
from uniadapter_ros.settings import Settings

BUILTIN = "--encoder=builtin"


def python_time(*arguments: object) -> float:
    began = time.perf_counter()
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)
    return time.perf_counter() - began


def command_time(*arguments: object) -> float:
    return python_time("-m", "uniadapter_ros.cli", *arguments)


def rows() -> Iterator[Row]:
    usage, python = side_by_side(partial(command_time, "--help"), partial(python_time, "-c", ""))
    yield Row("uniadapter --help", usage, python, "starting Python")
    with tempfile.TemporaryDirectory() as name:
        folder, rng, names = Path(name), np.random.default_rng(0), list(MESHES)
        for n in range(10_000):
            (folder / f"files/{n // 1000}").mkdir(parents=True, exist_ok=True)
            np.save(
                folder / f"files/{n // 1000}/{n}.npy",
                surface_points(names[n % len(names)], 1024, rng) * rng.uniform(0.7, 1.3, 3),
            )
        one, floor = side_by_side(
            lambda: command_time("classify", folder / "files/0/0.npy", BUILTIN),
            lambda: python_time("-c", "import torch, numba"),
            rounds=3,
        )
        yield Row("classify, 1 file", one, floor, "importing torch and numba")
        (default,) = side_by_side(lambda: command_time("classify", folder / "files/0/0.npy"), rounds=3)
        yield Row("classify, 1 file, with SigLIP", default)
        yield Row(
            "classify, 10,000 files",
            command_time("classify", folder / "files", BUILTIN),
            10 * command_time("classify", folder / "files/0", BUILTIN),
            "10 x 1,000 files",
        )
        times = []
        for frames in (30, 300):
            write_bag(folder / f"bag{frames}", scene_records(range(frames)))
            times.append(
                command_time("evaluate", folder / f"bag{frames}", BUILTIN, "-o", folder / f"out{frames}")
            )
        yield Row("evaluate with its report, bag of 300 frames", times[1], 10 * times[0], "10 x a bag of 30")
    cloud, up = capture(ROOM, camera_pose(0), rng), camera_pose(0).rotation[2]
    for preset in ("tabletop", "room"):
        (seconds,) = side_by_side(partial(segment, cloud.xyz, up, Settings(segment_preset=preset)))
        yield Row(f"segmentation, {preset}, {len(cloud):,} points", seconds)
