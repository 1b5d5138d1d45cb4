"""`uniadapter replay`: plays a bag into the running node, frame by frame, and records its answers."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, HistoryPolicy, QoSProfile
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import PointCloud2
from std_srvs.srv import Trigger
from tf2_msgs.msg import TFMessage
from tqdm import tqdm
from vision_msgs.msg import Detection3DArray
from visualization_msgs.msg import MarkerArray

from uniadapter_ros.errors import UniAdapterError
from uniadapter_ros.inputs.bags import CLOUD, DETECTIONS, TRANSFORMS, Bag, Moment
from uniadapter_ros.inputs.decode import stamp_of
from uniadapter_ros.inputs.recording import BagWriter, new_bag, serialized
from uniadapter_ros.settings import Settings

_KEEP_ALL = QoSProfile(history=HistoryPolicy.KEEP_ALL)
_STATIC = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class Player:
    """Sends the next frame only when the last is answered, so none is dropped or overtaken."""

    def __init__(self, node: Node, target: str, timeout: float) -> None:
        self._node, self._target, self._timeout = node, "/" + target.strip("/"), timeout
        self._stamps: set[int] = set()
        self._health: dict[str, str] = {}
        self._time = 0  # of the frame under way, in the bag
        self._times: dict[int, int] = {}  # by stamp; markers may come after the next frame has begun
        self.output: BagWriter | None = None
        node.create_subscription(DiagnosticArray, "/diagnostics", self._on_health, 10)
        self._until(
            lambda: bool(self._health) and bool(self._inputs()),
            f"found no active node {self._target}: start it, or name it with --node",
        )
        self._until(  # or the answers would depend on when it joins
            lambda: self._health.get("image model") != "loading",
            f"{self._target} is still loading its image model: try again when that has joined",
        )
        self.topic = self._inputs()[0]
        kinds = {
            self.topic: (PointCloud2, _KEEP_ALL),
            "/tf": (TFMessage, _KEEP_ALL),
            "/tf_static": (TFMessage, _STATIC),
        }
        self._publishers = {
            topic: node.create_publisher(kind, topic, qos) for topic, (kind, qos) in kinds.items()
        }
        node.create_subscription(
            Detection3DArray, f"{self._target}/detections", self._on_detections, 100, raw=True
        )
        node.create_subscription(MarkerArray, f"{self._target}/markers", self._on_markers, 100, raw=True)
        self._until(
            lambda: all(p.get_subscription_count() for p in self._publishers.values()),
            f"{self._target} did not connect",
        )
        self._linger(1.0)  # a match on this side does not yet prove one on the node's
        self._baseline = dict(self._health)

    def reset(self) -> None:
        """Have the node start as `evaluate` does: with nothing learned, and no tracks."""
        for service in ("reset_cache", "reset_tracks"):
            client = self._node.create_client(Trigger, f"{self._target}/{service}")
            self._until(client.service_is_ready, f"{self._target} has no {service} service")
            future = client.call_async(Trigger.Request())
            self._until(future.done, f"{service} did not answer")
            if not future.result().success:
                raise UniAdapterError(future.result().message)

    def play(self, moment: Moment) -> None:
        self._time, rejected = moment.clouds[-1].time, self.count("refused") + self.count("failed")
        for record in moment.transforms:
            self._send(record.topic, TRANSFORMS, min(record.time, self._time), serialized(record.message))
        # A large cloud can push them out of the transport's buffer, and resent they would come too late.
        for topic in {record.topic for record in moment.transforms}:
            self._publishers[topic].wait_for_all_acked(Duration(seconds=self._timeout))
        if any(record.topic == "/tf_static" for record in moment.transforms):
            self._linger(0.3)
        self._stamps.clear()
        self._times = dict([*self._times.items(), (stamp_of(moment.clouds[0].message), self._time)][-10:])
        for time_, data in [(record.time, serialized(record.message)) for record in moment.clouds]:
            self._send(self.topic, CLOUD, time_, data)
        stamps = {stamp_of(record.message) for record in moment.clouds}
        self._until(
            lambda: (
                bool(stamps & self._stamps)
                or self.count("refused") + self.count("failed") >= rejected + len(moment.clouds)
            ),
            f"{self._target} did not answer the frame stamped {min(stamps) / 1e9:.3f}",
        )
        if not stamps & self._stamps:
            self._linger(0.1)

    def finish(self, sent: int) -> dict[str, int]:
        """What became of the messages, by the node's own count."""
        fates = ("answered", "dropped", "refused", "failed")
        self._until(
            lambda: sum(map(self.count, fates)) >= sent, f"{self._target} did not receive every message"
        )
        self._linger(0.2)
        return {"sent": sent, **{fate: self.count(fate) for fate in fates}}

    def count(self, fate: str) -> int:
        return int(self._health[f"messages {fate}"]) - int(self._baseline[f"messages {fate}"])

    def _inputs(self) -> list[str]:
        namespace, _, name = self._target.rpartition("/")
        if (name, namespace or "/") not in self._node.get_node_names_and_namespaces():
            return []
        return [
            t
            for t, kinds in self._node.get_subscriber_names_and_types_by_node(name, namespace or "/")
            if CLOUD in kinds
        ]

    def _send(self, topic: str, kind: str, time_: int, data: bytes) -> None:
        self._publishers[topic].publish(data)
        self._record(topic, kind, time_, data)

    def _record(self, topic: str, kind: str, time_: int, data: bytes) -> None:
        if self.output:
            self.output.write(topic, kind, time_, data)

    def _on_detections(self, data: bytes) -> None:
        self._stamps.add(stamp_of(deserialize_message(data, Detection3DArray)))
        self._record(f"{self._target}/detections", DETECTIONS, self._time, data)

    def _on_markers(self, data: bytes) -> None:
        markers = deserialize_message(data, MarkerArray).markers
        time_ = self._times.get(stamp_of(markers[0]), self._time) if markers else self._time
        self._record(f"{self._target}/markers", "visualization_msgs/msg/MarkerArray", time_, data)

    def _on_health(self, array: Any) -> None:
        for status in array.status:
            if status.name == self._target and status.values:
                self._health = {pair.key: pair.value for pair in status.values}

    def _until(self, condition: Callable[[], bool], failure: str) -> None:
        deadline = time.monotonic() + self._timeout
        while not condition():
            if time.monotonic() > deadline:
                raise UniAdapterError(f"{failure} (waited {self._timeout:g} s)")
            rclpy.spin_once(self._node, timeout_sec=0.05)

    def _linger(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            rclpy.spin_once(self._node, timeout_sec=0.02)


def replay(
    path: Path,
    output: Path,
    topic: str | None,
    target: str,
    reset: bool,
    timeout: float,
    settings: Settings,
    tf: Sequence[str] = (),
) -> dict[str, int]:
    """Returns how many messages were sent, answered, dropped, refused and failed."""
    bag = Bag(path, tf)
    topic = bag.topic_of(CLOUD, topic, "--topic")
    if output.exists():
        raise UniAdapterError(f"{output} exists already: choose another --output")
    rclpy.init(args=[])
    node = Node("uniadapter_replay")
    try:
        player, sent = Player(node, target, timeout), 0
        if reset:
            player.reset()
        with new_bag(output) as player.output:
            for moment in tqdm(bag.moments(topic, settings), unit=" frames", leave=False, disable=None):
                player.play(moment)
                sent += len(moment.clouds)
            return player.finish(sent)
    finally:
        node.destroy_node()
        rclpy.try_shutdown()
