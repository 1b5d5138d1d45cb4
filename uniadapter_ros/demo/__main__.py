"""`./dev demo`: runs the node and the generated scene, prints the detections and saves a picture."""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import rclpy
from rclpy.node import Node
from sensor_msgs.msg import PointCloud2
from vision_msgs.msg import Detection3DArray

from uniadapter_ros.evaluation.figures import labelled_scene
from uniadapter_ros.geometry.boxes import Box
from uniadapter_ros.inputs.decode import decode
from uniadapter_ros.settings import Settings

FRAMES = 16
_NAMESPACE = "/uniadapter_demo"


def _listen(processes: list[subprocess.Popen[bytes]]) -> tuple[Any, Any]:
    """A cloud and its detections, once the node has seen a few frames."""
    rclpy.init()
    node, clouds, answers = Node("demo", namespace=_NAMESPACE), list[Any](), list[Any]()
    node.create_subscription(PointCloud2, "objects", clouds.append, 5)
    node.create_subscription(Detection3DArray, "uniadapter/detections", answers.append, 5)
    deadline = time.monotonic() + 600
    while time.monotonic() < deadline and all(process.poll() is None for process in processes):
        rclpy.spin_once(node, timeout_sec=0.2)
        del clouds[:-20]
        if len(answers) >= FRAMES and (found := [c for c in clouds if c.header == answers[-1].header]):
            return found[0], answers[-1]
    raise SystemExit("the demo got no detections; the messages above say why")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Other arguments go to the node, as in -p encoder:=auto."
    )
    parser.add_argument("--picture", type=Path, default=Path("out/demo.png"))
    args, extra = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as home:
        # Nothing of the demo may reach a robot, or its cache.
        os.environ.update(ROS_HOME=home, ROS_DOMAIN_ID=str(random.randint(50, 100)))
        os.environ.update(
            {"ROS_LOCALHOST_ONLY": "1"}
            if os.environ.get("ROS_DISTRO") == "humble"
            else {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}
        )
        print("starting the node; the first start also compiles its loops, which takes a minute", flush=True)
        apart = [
            "--ros-args",
            "-r",
            f"__ns:={_NAMESPACE}",
            "-r",
            "/tf:=tf",
            "-r",
            "/diagnostics:=diagnostics",
        ]
        commands = [
            ["uniadapter_ros.ros", *apart, "-p", "encoder:=builtin", *extra],
            ["uniadapter_ros.demo.publisher", *apart],
        ]
        processes = [subprocess.Popen([sys.executable, "-m", *command]) for command in commands]
        try:
            cloud, answer = _listen(processes)
        finally:
            for process in processes:
                process.terminate()
            for process in processes:
                process.wait(30)
    objects = [
        (d.results[0].hypothesis.class_id, d.results[0].hypothesis.score, Box.from_message(d.bbox))
        for d in answer.detections
    ]
    print(f"\n{'id':<4}{'label':<12}{'confidence':<12}size (m)")
    for detection, (label, confidence, box) in zip(answer.detections, objects, strict=True):
        print(
            f"{detection.id:<4}{label:<12}{confidence:<12.0%}"
            + " x ".join(f"{side:.2f}" for side in box.size)
        )
    args.picture.parent.mkdir(parents=True, exist_ok=True)
    labelled_scene(decode(cloud, Settings()), objects).savefig(args.picture)
    print(f"\npicture: {args.picture.resolve()}")


if __name__ == "__main__":
    main()
