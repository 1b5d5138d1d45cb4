"""The whole path: in one process against a straightforward version, and through the node."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import open3d as o3d
import rclpy
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import PointCloud2
from vision_msgs.msg import Detection3D, Detection3DArray, ObjectHypothesisWithPose
from visualization_msgs.msg import MarkerArray

from benchmarks.dense_adapter import DenseAdapter
from benchmarks.timing import Row, side_by_side
from uniadapter_ros import Classifier
from uniadapter_ros.demo.furniture import MESHES, surface_points
from uniadapter_ros.demo.scene import ROOM, camera_pose, capture
from uniadapter_ros.geometry.cloud import Cloud
from uniadapter_ros.inputs.frames import read_frame
from uniadapter_ros.inputs.recording import cloud_message, serialized
from uniadapter_ros.inputs.transforms import TransformTree
from uniadapter_ros.ros import messages
from uniadapter_ros.ros.markers import Overlay
from uniadapter_ros.support.numerics import unit

_SETTLING = 10  # frames that are not timed, while the node gets to know the publisher


def crowd(objects: int, seed: int = 0, points: int = 2000) -> Cloud:
    """Objects of random proportions on a grid, with ids."""
    rng, names = np.random.default_rng(seed), list(MESHES)
    clouds = [
        surface_points(names[n % len(names)], points, rng) * rng.uniform(0.7, 1.3, 3)
        + [4 * (n % 15), 4 * (n // 15), 0]
        for n in range(objects)
    ]
    return Cloud(np.concatenate(clouds), None, np.arange(objects).repeat(points))


def as_message(cloud: Cloud, frame: str = "map") -> Any:
    return deserialize_message(serialized(cloud_message(cloud, 10**9, frame)), PointCloud2)


def straightforward(message: Any, embeddings: np.ndarray, adapter: DenseAdapter | None) -> Detection3DArray:
    """All but the encoder, an object at a time, on Open3D. It has no tracks and no markers."""
    array = Detection3DArray(header=message.header)
    points = np.frombuffer(message.data, [("xyz", "f4", 3), ("id", "i4")])
    for number, embedding in zip(np.unique(points["id"]), embeddings, strict=True):
        xyz = points["xyz"][points["id"] == number].astype(np.float64)
        cloud = o3d.geometry.PointCloud(o3d.utility.Vector3dVector(xyz[np.isfinite(xyz).all(1)]))
        cloud = cloud.remove_statistical_outlier(20, 2.0)[0].farthest_point_down_sample(1024)
        box, detection = cloud.get_oriented_bounding_box(), Detection3D(header=message.header, id=str(number))
        detection.bbox.size.x, detection.bbox.size.y, detection.bbox.size.z = box.extent.tolist()
        for score in np.sort(adapter.step(embedding) if adapter else embedding)[-5:]:
            detection.results.append(ObjectHypothesisWithPose())
            detection.results[-1].hypothesis.score = float(score)
        array.detections.append(detection)
    return array


def in_process() -> Iterator[Row]:
    classifier, overlay, tree = Classifier("builtin", reuse=False), Overlay(), TransformTree()
    dense = DenseAdapter(unit(classifier.recognizer.lead.vocabulary), dtype=np.float32)
    for seed in range(60):  # fill both caches
        seen = classifier.observe(read_frame([as_message(crowd(20, seed))], tree, classifier.settings)[0])  # type: ignore[arg-type]
        embeddings = np.array([own[0].vector for own in classifier.embed([p.observation for p in seen])])
        for embedding in embeddings:
            dense.learn(embedding)
    message = as_message(crowd(20, 59))

    def ours() -> None:
        predictions = classifier.observe(read_frame([message], tree, classifier.settings)[0])  # type: ignore[arg-type]
        overlay.draw(
            message.header, predictions, messages.detections(message.header, predictions).detections, False
        )

    total, full, bare = side_by_side(
        ours,
        lambda: straightforward(message, embeddings, dense),
        lambda: straightforward(message, embeddings, None),
        rounds=9,
    )
    rest = total - float(np.median(list(classifier.counters.seconds["encode"])[-9:]))
    yield Row("20 objects, all but the encoder", rest, full, "loops, Open3D, dense adapter")
    yield Row("20 objects, all but the encoder", rest, bare, "loops and Open3D, with no adapter at all")


@contextmanager
def running_node(*parameters: str) -> Iterator[tuple[Any, subprocess.Popen[bytes]]]:
    """A probe node, and the node as its own process, alone in a loopback domain."""
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(ROS_HOME=home, ROS_DOMAIN_ID="47", ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST")
        options = [word for parameter in parameters for word in ("-p", parameter)]
        with Path(home, "node.log").open("w") as log:
            process = subprocess.Popen(
                [sys.executable, "-m", "uniadapter_ros.ros", "--ros-args", *options], stderr=log
            )
        rclpy.init()
        try:
            yield rclpy.create_node("benchmark"), process
        finally:
            process.terminate()
            process.wait(30)
            rclpy.shutdown()


def wait_for(node: Any, condition: Any, seconds: float = 120) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("the node did not answer")
        rclpy.spin_once(node, timeout_sec=0.01)


class Probe:
    """Publishes clouds to the running node, and times their answers. It listens to the markers too."""

    def __init__(self, node: Any) -> None:
        self._node = node
        self._answers: list[bytes] = []
        self._second = 0
        self._publisher = node.create_publisher(PointCloud2, "objects", 10)
        node.create_subscription(
            Detection3DArray, "uniadapter/detections", self._answers.append, 10, raw=True
        )
        node.create_subscription(MarkerArray, "uniadapter/markers", lambda _: None, 10, raw=True)
        wait_for(node, self._publisher.get_subscription_count)
        time.sleep(0.1)

    def round_trip(self, message: Any) -> float:
        """Seconds to the answer."""
        time.sleep(0.02)
        self._answers.clear()
        self._second += 1
        message.header.stamp.sec = self._second
        start = time.perf_counter()
        self._publisher.publish(message)
        wait_for(self._node, lambda: self._answers)
        return time.perf_counter() - start

    def send_a_burst(self, message: Any) -> None:
        """Of two messages, which may get one answer or two."""
        for _ in range(2):
            self._publisher.publish(message)
        end = time.monotonic() + 0.5
        wait_for(self._node, lambda: time.monotonic() > end)

    def latency(self, title: str, message: Any, rounds: int) -> Row:
        times = [self.round_trip(message) for _ in range(_SETTLING + rounds)]
        median, high = np.percentile(times[_SETTLING:], [50, 99])
        return Row(f"publish to detection, {title} (p99 {1e3 * high:.0f} ms)", float(median))


def through_the_node() -> Iterator[Row]:
    """With tracking's reuse off, and markers drawn."""
    room = capture(ROOM, camera_pose(0), np.random.default_rng(0))
    image = as_message(room.select(np.sort(np.resize(np.arange(len(room)), 640 * 480))))
    one = as_message(crowd(1))
    with running_node("encoder:=builtin", "reuse:=false") as (node, _):
        probe = Probe(node)
        at_once = probe.latency("1 object of 2,000 points", one, 100)
        probe.send_a_burst(one)
        waiting = probe.latency("", one, 30)
        yield replace(at_once, baseline=waiting.ours, against="once its publisher has sent a burst")
        for count, rounds in ((20, 100), (200, 20)):
            yield probe.latency(f"{count} objects of 2,000 points", as_message(crowd(count)), rounds)
        yield probe.latency("640 x 480 labelled cloud, 10 objects", image, 100)
