"""Real table scenes through the node, at 10 Hz and triggered: python -m benchmarks.two_encoders DATA"""

import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sensor_msgs.msg import PointCloud2
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection3DArray

from benchmarks.pipeline import as_message, running_node, wait_for
from benchmarks.table_frames import CAMERA, NAMES, TableFrame, segmented, table_frames
from uniadapter_ros.geometry.boxes import Box
from uniadapter_ros.inputs.decode import stamp_of
from uniadapter_ros.inputs.recording import serialized, transform_message
from uniadapter_ros.support.printing import print_table

PERIOD = 0.1  # seconds
DWELL = 40  # frames of each scene


def measure(encoder: str, frames: Sequence[TableFrame], raw: bool, triggered: bool) -> list[str]:
    """Frames answered, their latency, the objects named rightly in each scene's last answer, and when."""
    clouds = [as_message(frame.cloud if raw else segmented(frame), CAMERA) for frame in frames]
    sent: dict[int, tuple[float, int]] = {}  # by stamp: when, and which scene
    answers: dict[int, tuple[float, Any]] = {}
    with running_node(f"encoder:={encoder}", f"classes:={','.join(NAMES)}", f"segment:={raw}") as (node, _):
        objects = node.create_publisher(PointCloud2, "objects", 10)
        transforms = node.create_publisher(TFMessage, "/tf", 10)
        node.create_subscription(
            Detection3DArray,
            "uniadapter/detections",
            lambda array: answers.update({stamp_of(array): (time.monotonic(), array)}),
            100,
        )
        wait_for(node, objects.get_subscription_count, 600)
        time.sleep(3)
        for scene in np.repeat(range(len(frames)), 1 if triggered else DWELL).tolist():
            stamp = round((10 + len(sent) * PERIOD) * 1e9)
            clouds[scene].header.stamp.sec, clouds[scene].header.stamp.nanosec = divmod(stamp, 10**9)
            transforms.publish(serialized(transform_message(frames[scene].pose, stamp, CAMERA)))
            began = time.monotonic()
            sent[stamp] = began, scene
            objects.publish(clouds[scene])
            wait_for(
                node, lambda s=stamp, t=began: s in answers if triggered else time.monotonic() > t + PERIOD
            )
        wait_for(node, lambda: stamp in answers)

    delays = [answers[stamp][0] - sent[stamp][0] for stamp in answers]
    right = 0
    settling = []
    for scene, frame in enumerate(frames):
        own = sorted(stamp for stamp in answers if sent[stamp][1] == scene)
        scores = [sum(frame.named_rightly(_detections(answers[stamp][1]))) for stamp in own]
        right += scores[-1]
        settling.append(answers[own[scores.index(scores[-1])]][0] - sent[own[0]][0])
    median, high = 1e3 * np.percentile(delays, [50, 99])
    return [
        f"{len(answers)} of {len(sent)}",
        f"{median:.0f}",
        f"{high:.0f}",
        str(right),
        f"{max(settling):.1f}",
    ]


def _detections(array: Any) -> list[tuple[str, Box]]:
    return [(each.results[0].hypothesis.class_id, Box.from_message(each.bbox)) for each in array.detections]


if __name__ == "__main__":
    scenes = list(table_frames(Path(sys.argv[1])))
    rows = [["encoder", "input", "answered", "p50 (ms)", "p99 (ms)", "right of 29", "settled within (s)"]]
    for title, raw, triggered in (
        ("ids, 10 Hz", False, False),
        ("raw, 10 Hz", True, False),
        ("raw, triggered", True, True),
    ):
        rows += [
            [name, title, *measure(name, scenes, raw, triggered)]
            for name in ("builtin", "builtin+siglip-views")
        ]
    print_table(rows)
