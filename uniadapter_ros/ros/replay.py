"""`uniadapter replay`: plays a bag into the running node, frame by frame, and records its answers."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.duration import Duration
from rclpy.qos import DurabilityPolicy, HistoryPolicy, QoSProfile
from rclpy.serialization import deserialize_message
from tf2_msgs.msg import TFMessage
from tqdm import tqdm
from vision_msgs.msg import Detection3DArray
from visualization_msgs.msg import MarkerArray

from uniadapter_ros.errors import UniAdapterError
from uniadapter_ros.inputs.bag_topics import input_topics
from uniadapter_ros.inputs.bags import DETECTIONS, TRANSFORMS, Bag, Moment, Record
from uniadapter_ros.inputs.decode import stamp_of
from uniadapter_ros.inputs.recording import BagWriter, new_bag, serialized
from uniadapter_ros.inputs.topics import (
    CALIBRATIONS,
    CAMERA_INFO,
    CLOUD,
    COMPRESSED,
    IMAGE,
    Role,
    Topics,
    is_rectified,
    lead_of,
    named_in,
)
from uniadapter_ros.ros.client import Client, connected
from uniadapter_ros.ros.inbox import REPLAY_NODE
from uniadapter_ros.ros.subscription import MESSAGE_TYPES
from uniadapter_ros.settings import Settings

_KEEP_ALL = QoSProfile(history=HistoryPolicy.KEEP_ALL)
# Fast DDS asks for acknowledgement at once when a history is full, and otherwise only every three seconds.
_ONE_AT_A_TIME = QoSProfile(depth=1)
_STATIC = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
_RECENT_FRAMES = 10  # whose markers may still come

# Seconds to wait for what cannot be asked about.
_TO_MATCH = 1.0  # a match on this side does not yet prove one on the node's
_FOR_LATE_ANSWER = 0.1  # to a frame of which only some messages were refused
_FOR_LAST_MARKERS = 0.2
_FOR_STATIC_TRANSFORMS = 0.3  # to be taken into the node's tree

_log = logging.getLogger(__name__)


class Player:
    """Sends the next frame only when the last is answered, so none is dropped or overtaken."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._target = client.target
        self._stamps: set[int] = set()
        self._health: dict[str, str] = {}
        self._time = 0  # of the frame under way, in the bag
        self._times: dict[int, int] = {}  # by stamp; markers may come after the next frame has begun
        self._publishers: dict[str, Any] = {}
        self.output: BagWriter | None = None
        client.node.create_subscription(DiagnosticArray, "/diagnostics", self._on_health, 10)
        self._client.until(
            lambda: bool(self._health),
            f"found no active node {self._target}: start it, or name it with --node",
        )
        self._client.until(  # or the answers would depend on when it joins
            lambda: self._health.get("image model") != "loading",
            f"{self._target} is still loading its image model: try again when that has joined",
        )
        self.topics = {role: self._health[role.setting] for role in Role if role.setting in self._health}

    def connect(self, types: dict[Role, str]) -> None:
        """Publish messages of these types to the node's topics, and listen for its answers."""
        node = self._client.node
        kinds = {
            self.topics[role]: (MESSAGE_TYPES[kind], _KEEP_ALL if role is Role.CLOUD else _ONE_AT_A_TIME)
            for role, kind in types.items()
        }
        kinds |= {
            "/tf": (TFMessage, _ONE_AT_A_TIME),
            "/tf_static": (TFMessage, _STATIC),
        }
        self._publishers = {
            topic: node.create_publisher(kind, topic, qos) for topic, (kind, qos) in kinds.items()
        }
        node.create_subscription(
            Detection3DArray, f"{self._target}/detections", self._on_detections, 100, raw=True
        )
        node.create_subscription(MarkerArray, f"{self._target}/markers", self._on_markers, 100, raw=True)
        self._client.until(
            lambda: all(p.get_subscription_count() for p in self._publishers.values()),
            f"{self._target} did not connect",
        )
        self._client.linger(_TO_MATCH)
        self._baseline = dict(self._health)

    def reset(self) -> None:
        """Have the node start as `evaluate` does: with nothing learned or remembered, and no tracks."""
        for service in ("reset_cache", "clear_objects", "reset_tracks"):
            self._client.call(service)

    def play(self, moment: Moment) -> None:
        """Send one frame, and wait until the node has answered or refused it."""
        self._time = moment.clouds[-1].time
        all_rejected = self._rejected() + len(moment.clouds)
        self._send_transforms(moment.transforms)
        self._stamps.clear()
        self._times = dict(
            [*self._times.items(), (stamp_of(moment.clouds[0].message), self._time)][-_RECENT_FRAMES:]
        )
        lead = lead_of(self.topics)
        for role, record in moment.captures[0].records.items():
            if role is not lead:
                self._send(
                    self.topics[role], record.message.__msgtype__, record.time, serialized(record.message)
                )
                self._flush(self.topics[role])
        leads = [capture.records[lead] for capture in moment.captures]
        ready = [serialized(record.message) for record in leads]  # first, or a burst would have gaps
        for record, data in zip(leads, ready, strict=True):
            self._send(self.topics[lead], record.message.__msgtype__, record.time, data)
        stamps = {stamp_of(record.message) for record in moment.clouds}
        self._client.until(
            lambda: bool(stamps & self._stamps) or self._rejected() >= all_rejected,
            f"{self._target} did not answer the frame stamped {min(stamps) / 1e9:.3f}",
        )
        if not stamps & self._stamps:
            self._client.linger(_FOR_LATE_ANSWER)

    def finish(self, sent: int) -> dict[str, int]:
        """What became of the messages, by the node's own count."""
        fates = ("answered", "dropped", "refused", "failed")
        self._client.until(
            lambda: sum(map(self.count, fates)) >= sent, f"{self._target} did not receive every message"
        )
        self._client.linger(_FOR_LAST_MARKERS)
        return {"sent": sent, **{fate: self.count(fate) for fate in fates}}

    def count(self, fate: str) -> int:
        return int(self._health[f"messages {fate}"]) - int(self._baseline[f"messages {fate}"])

    def _rejected(self) -> int:
        return self.count("refused") + self.count("failed")

    def _send_transforms(self, records: list[Record]) -> None:
        """The moving ones go as one message, and are recorded as they were."""
        for record in records:
            data = serialized(record.message)
            self._record(record.topic, TRANSFORMS, min(record.time, self._time), data)
            if record.topic == "/tf_static":
                self._publishers["/tf_static"].publish(data)
        if moving := [record.message for record in records if record.topic == "/tf"]:
            transforms = [transform for message in moving for transform in message.transforms]
            self._publishers["/tf"].publish(serialized(replace(moving[0], transforms=transforms)))
            self._flush("/tf")
        if len(moving) < len(records):
            self._flush("/tf_static")
            self._client.linger(_FOR_STATIC_TRANSFORMS)

    def _flush(self, topic: str) -> None:
        """A large message can push others out of the transport's buffer, and resent they come too late."""
        self._publishers[topic].wait_for_all_acked(Duration(seconds=self._client.timeout))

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


def _to_play(bag: Bag, named: Topics, cloud_topic: str | None, listened: Topics) -> dict[Role, str]:
    """The bag's topic for each of the node's: the one named, or of the same name, or the only candidate."""
    asked = list(named)
    if cloud_topic:
        asked.append(Role.CLOUD)
    for role in asked:
        if role not in listened:
            raise UniAdapterError(
                f"the node takes no {role.value}: it listens on {', '.join(listened.values())}"
            )
    recorded = {topic.strip("/") for topic in bag.types}
    alike = {role: name for role, name in listened.items() if name.strip("/") in recorded}
    for role in [Role.CLOUD, *(info for image, info in CALIBRATIONS.items() if image in named)]:
        alike.pop(role, None)
    topics = input_topics(bag, alike | dict(named), cloud_topic, listened)
    if (lead := lead_of(listened)) not in topics:
        raise bag.refusal(f"no {lead.value}, which the node waits for on {listened[lead]}")
    for role in topics.keys() & CALIBRATIONS.keys():
        if is_rectified(topics[role]) != is_rectified(listened[role]):
            _log.warning(
                "%s is played as %s, but only one name says 'rectified'", topics[role], listened[role]
            )
    return topics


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
    """Play a bag. Returns how many messages were sent, answered, dropped, refused and failed."""
    bag = Bag(path, tf)
    if topic or {IMAGE, COMPRESSED}.isdisjoint(bag.types.values()):  # then the node has no say
        bag.topic_of(CLOUD, topic, "--topic")
    if output.exists():
        raise UniAdapterError(f"{output} exists already: choose another --output")
    with connected(REPLAY_NODE, target, timeout) as client:
        player = Player(client)
        sent = 0
        topics = _to_play(bag, named_in(settings), topic, player.topics)
        player.connect({role: bag.types.get(name, CAMERA_INFO) for role, name in topics.items()})
        if reset:
            player.reset()
        with new_bag(output) as player.output:
            for moment in tqdm(bag.moments(topics, settings), unit=" frames", leave=False, disable=None):
                player.play(moment)
                sent += len(moment.clouds)
            return player.finish(sent)
