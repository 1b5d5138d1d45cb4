"""What the demo shows. Each act prints what the node answered."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from uniadapter_ros.demo.conveyor import noisy_batch
from uniadapter_ros.demo.furniture import MESHES
from uniadapter_ros.demo.picture import labelled_scene
from uniadapter_ros.demo.scene import CAMERA_FRAME, ROOM, Placed, camera_pose, capture
from uniadapter_ros.demo.stage import Stage
from uniadapter_ros.geometry.boxes import Box
from uniadapter_ros.geometry.cloud import Cloud
from uniadapter_ros.geometry.pose import Pose
from uniadapter_ros.geometry.visibility import camera_axes
from uniadapter_ros.support.printing import print_table

_PART = Placed("cross brace", 0, -0.3, yaw=20, colour=(0.95, 0.6, 0.1))
_WALK = np.arange(0, 3, 0.25)  # seconds
_ROUNDS = 5
_BATCHES = 4  # a round, each with one of every kind
_PAUSE = 10.0  # seconds between batches, so that no track goes on


def name_the_room(stage: Stage) -> None:
    print("\n1. A camera walks through a room. The classes are the preset `indoor`.\n")
    for seconds in _WALK.tolist():
        _, detections = _look(stage, ROOM, camera_pose(seconds))
    _print_detections(detections)


def teach_a_part(stage: Stage, picture: Path) -> None:
    print("\n2. A part is put down that has none of those names.\n")
    pose = camera_pose(_WALK[-1])
    _, detections = _look(stage, [*ROOM, _PART], pose)
    part = detections[-1]
    _print_detections([part])
    print(f'\n$ uniadapter teach "{_PART.name}" --id {part.id}')
    print(stage.operator.teach(_PART.name, part.id))
    print("\nIt is moved and turned.\n")
    moved = replace(_PART, x=-0.05, yaw=35)
    cloud, detections = _look(stage, [*ROOM, moved], pose)
    _print_detections(detections[-1:])
    objects = [(*_best(each), each.id, Box.from_message(each.bbox)) for each in detections]
    picture.parent.mkdir(parents=True, exist_ok=True)
    labelled_scene(cloud, objects).savefig(picture)


def search_in_words(stage: Stage) -> None:
    away = replace(camera_pose(_WALK[-1]), rotation=camera_axes(np.array([0, 1, 0.5])).T)
    _, detections = _look(stage, ROOM, away, after=_PAUSE)
    print(f"\n3. The camera turns away, and sees {len(detections)} objects. The node remembers.")
    for words in ("red mug", "chairs"):
        print(f"\n$ uniadapter search {words}")
        for found in stage.operator.search(words):
            x, y, z = found["box"]["centre"]
            print(f"{found['label']} #{found['id']} at {x:.2f}, {y:.2f}, {z:.2f} in {found['frame']}")


def adapt_to_a_sensor(stage: Stage) -> None:
    print("\n4. Objects pass a very noisy sensor. Nobody tells the node their names.\n")
    stage.set(classes=list(MESHES))
    columns = []
    for adapter in ("none", "robust"):
        stage.set(adapter=adapter)
        stage.call("reset_cache")
        rng = np.random.default_rng(0)
        columns.append([_accuracy(stage, rng) for _ in range(_ROUNDS)])
    size = _BATCHES * len(MESHES)
    spans = [f"objects {n * size + 1} to {(n + 1) * size}" for n in range(_ROUNDS)]
    print_table([["named rightly", "not adapting", "adapting"], *zip(spans, *columns, strict=True)])


def _look(
    stage: Stage, objects: Sequence[Placed], pose: Pose, after: float = 0.25
) -> tuple[Cloud, list[Any]]:
    cloud = capture(objects, pose, np.random.default_rng(0))
    return cloud, stage.show(cloud, CAMERA_FRAME, pose, after)


def _accuracy(stage: Stage, rng: np.random.Generator) -> str:
    hits = []
    for _ in range(_BATCHES):
        cloud, names = noisy_batch(rng)
        detections = stage.show(cloud, "base_link", after=_PAUSE)
        hits += [_best(detection)[0] == name for detection, name in zip(detections, names, strict=True)]
    return f"{np.mean(hits):.0%}"


def _best(detection: Any) -> tuple[str, float]:
    hypothesis = detection.results[0].hypothesis
    return hypothesis.class_id, hypothesis.score


def _print_detections(detections: Sequence[Any]) -> None:
    rows = [["id", "label", "confidence", "size (m)"]]
    for detection in detections:
        label, confidence = _best(detection)
        sides = " x ".join(f"{side:.2f}" for side in Box.from_message(detection.bbox).size)
        rows.append([detection.id, label, f"{confidence:.0%}", sides])
    print_table(rows)
