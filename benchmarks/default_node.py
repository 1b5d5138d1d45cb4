"""Twenty real objects at 10 Hz, while the image model works: python -m benchmarks.default_node DATA

They are Kinect views, of which each frame shows other points. Twice a second one gives way to a new one.
"""

import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from sensor_msgs.msg import PointCloud2
from vision_msgs.msg import Detection3DArray

from benchmarks.pipeline import running_node, wait_for
from uniadapter_ros import Cloud
from uniadapter_ros.evaluation.archives import read_archive
from uniadapter_ros.inputs.decode import stamp_of
from uniadapter_ros.inputs.recording import cloud_message, serialized
from uniadapter_ros.support.printing import print_table

_OBJECTS = 20
_FRAMES = 300
_PERIOD = 0.1  # seconds
_STAY = 5  # frames between two new objects
_SHOWN = 0.9  # share of an object's points in a frame
_PITCH = 0.4  # metres between objects


def frames(data: Path) -> Iterator[tuple[int, bytes]]:
    """Each stamp and serialised cloud, in `odom`."""
    views, _, _ = read_archive(data / "vosch_kinect.npz")
    rng = np.random.default_rng(0)
    order = rng.permutation(len(views))
    ids = np.arange(_OBJECTS)
    for number in range(_FRAMES):
        if number and not number % _STAY:
            ids[number // _STAY % _OBJECTS] = ids.max() + 1
        parts = [views[order[id]] for id in ids]
        parts = [part.select(np.flatnonzero(rng.random(len(part)) < _SHOWN)) for part in parts]
        places = [[1 + _PITCH * (n // 5), _PITCH * (n % 5 - 2), -1] for n in range(_OBJECTS)]
        xyz = np.concatenate([part.xyz + place for part, place in zip(parts, places, strict=True)])
        rgb = np.concatenate([part.rgb for part in parts])  # type: ignore[arg-type]
        stamp = round(1e9 * (1 + number * _PERIOD))
        yield (
            stamp,
            serialized(cloud_message(Cloud(xyz, rgb, ids.repeat(list(map(len, parts)))), stamp, "odom")),
        )


def measure(encoder: str, clouds: list[tuple[int, bytes]]) -> list[str]:
    health: dict[str, str] = {}
    answers: list[tuple[float, Any]] = []
    sent = {}
    with running_node(f"encoder:={encoder}") as (node, _):
        publisher = node.create_publisher(PointCloud2, "objects", 10)
        node.create_subscription(
            Detection3DArray,
            "uniadapter/detections",
            lambda array: answers.append((time.monotonic(), array)),
            100,
        )
        node.create_subscription(
            DiagnosticArray,
            "/diagnostics",
            lambda array: health.update({pair.key: pair.value for pair in array.status[0].values}),
            10,
        )
        wait_for(node, lambda: health and health.get("image model") != "loading", 600)
        for stamp, cloud in clouds:
            sent[stamp] = time.monotonic()
            publisher.publish(cloud)
            wait_for(node, lambda due=sent[stamp] + _PERIOD: time.monotonic() > due)
        end = time.monotonic() + 1.5
        wait_for(node, lambda: time.monotonic() > end)
    delays = [arrived - sent[stamp_of(array)] for arrived, array in answers]
    fused = [health.get(f"first sight to fused label {part} (ms)", "") for part in ("p50", "p99")]
    return [
        f"{len(answers)} of {len(sent)}",
        *(f"{ms:.0f}" for ms in 1e3 * np.percentile(delays, [50, 99])),
        *fused,
    ]


if __name__ == "__main__":
    messages = list(frames(Path(sys.argv[1])))
    header = [
        "encoder",
        "answered",
        "p50 (ms)",
        "p99 (ms)",
        "first sight to fused label, p50 (ms)",
        "p99 (ms)",
    ]
    print_table([header, *([name, *measure(name, messages)] for name in ("builtin", "auto"))])
