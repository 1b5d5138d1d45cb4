"""Embeddings for `robust`: python -m benchmarks.adaptation_sets DATA OUTPUT

OUTPUT/gate gets three real sets through `siglip-views`, for fitting the gate. OUTPUT/real and
OUTPUT/shapes get what it is never fitted on, for benchmarks.adaptation_targets.
"""

import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.real_sets import real_sets
from uniadapter_ros.evaluation.archives import read_archive
from uniadapter_ros.evaluation.corruptions import corrupt
from uniadapter_ros.geometry.cloud import Cloud
from uniadapter_ros.objects.scene import lone_object
from uniadapter_ros.settings import Settings
from uniadapter_ros.training.gate_sources import Objects, embedded, junk, numbered
from uniadapter_ros.training.streams import Stream

_ENCODERS = {"builtin": "builtin", "siglip": "siglip-views"}
_SLOW_OBJECTS = {"kinect_turntable": 280, "dales_objects": 200}  # drawn for `siglip-views`
_TILT = 30.0  # degrees
_FOR_THE_GATE = {
    "table top, Kinect": "viewstable_level",
    "household, other scans": "viewsscans_level",
    "room furniture": "viewsrooms_level",
}


def gate_sets(data: Path) -> Iterator[tuple[str, Stream]]:
    for each in real_sets(data):
        if each.title in _FOR_THE_GATE:
            observations, names = zip(*each.objects, strict=True)
            labels = numbered(names, each.classes)
            yield _FOR_THE_GATE[each.title], embedded("siglip-views", each.classes, observations, labels)


def real(data: Path) -> Iterator[tuple[str, Stream]]:
    for name, slow in _SLOW_OBJECTS.items():
        objects = Objects.read(data / f"{name}.npz")
        clouds = read_archive(data / f"{name}.npz")[0]  # with their colours
        labels = numbered(objects.names, objects.classes)
        title = name.replace("_", "-")
        for short, encoder in _ENCODERS.items():
            count = len(labels) if encoder == "builtin" else slow
            rows = np.sort(np.random.default_rng(0).permutation(len(labels))[:count])
            observations = [lone_object(clouds[n].measured(), Settings()) for n in rows]
            stream = embedded(encoder, objects.classes, observations, labels[rows])
            yield f"{short}-{title}_level", replace(stream, instances=objects.instances[rows])
        yield from _other_sensors(f"builtin-{title}", objects)


def shapes(data: Path) -> Iterator[tuple[str, Stream]]:
    objects = Objects.read(data / "modelnet40_test.npz")
    rng = np.random.default_rng(0)
    for shift in ("impulse", "lidar", "shear"):
        shifted = objects.changed(lambda xyz, shift=shift: corrupt(Cloud(xyz), shift, 5, rng).xyz)  # type: ignore[misc]
        yield f"builtin_{shift}", shifted.embedded()
    yield from _other_sensors("builtin", objects)


def _other_sensors(family: str, objects: Objects) -> Iterator[tuple[str, Stream]]:
    """What only fills a cache before a restart."""
    yield f"{family}_tilted", objects.tilted(_TILT).embedded()
    yield f"{family}_junk", junk(objects, 300, np.random.default_rng(1)).embedded()


if __name__ == "__main__":
    for folder, streams in (("gate", gate_sets), ("real", real), ("shapes", shapes)):
        output = Path(sys.argv[2], folder)
        output.mkdir(parents=True, exist_ok=True)
        for stem, made in streams(Path(sys.argv[1])):
            made.save(output / f"{stem}.npz")
