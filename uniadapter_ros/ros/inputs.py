"""The cloud subscription."""

import time
from collections.abc import Callable
from typing import Any

from rclpy.callback_groups import CallbackGroup
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import PointCloud2

from uniadapter_ros.ros.executor import waiting_messages

TOPIC = "objects"
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
_DEPTH = 1000  # a whole burst
_SILENCE = 5.0  # seconds


class CloudInput:
    """A reliable subscriber hears nothing from a best-effort publisher, and a best-effort one
    loses large clouds, so the subscription follows whatever is publishing.

    A subscription is destroyed only on the input thread, so never while a message is being taken from it.
    """

    def __init__(self, node: Node, group: CallbackGroup, receive: Callable[[PointCloud2], None]) -> None:
        self.topic: str = node.resolve_topic_name(TOPIC)
        self._node, self._group, self._receive = node, group, receive
        self._subscription: Any = None
        self.reliable = True
        self._listening = True
        self._publishers: list[Any] = []
        self._heard_at = time.monotonic()

    def match(self, reliability: str) -> None:
        """Subscribe, or subscribe again if the publishers or the setting now call for it."""
        self._publishers = self._node.get_publishers_info_by_topic(self.topic)
        policies = [publisher.qos_profile.reliability for publisher in self._publishers]
        reliable = ReliabilityPolicy.BEST_EFFORT not in policies if policies else self.reliable
        if reliability != "auto":
            reliable = reliability == "reliable"
        if self._subscription is None or reliable != self.reliable:
            self.close()
            policy = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
            qos, self.reliable = QoSProfile(depth=_DEPTH, reliability=policy), reliable
            self._subscription = self._node.create_subscription(
                PointCloud2, TOPIC, self._hear, qos, callback_group=self._group
            )

    def silence(self) -> str:
        """Why nothing is arriving, or nothing if something is."""
        if time.monotonic() - self._heard_at < _SILENCE:
            return ""
        types = {publisher.topic_type for publisher in self._publishers}
        if not types:
            return f"nothing publishes on {self.topic}: give your topic as topic:=, or remap `{TOPIC}`"
        if "sensor_msgs/msg/PointCloud2" not in types:
            return f"{self.topic} carries {', '.join(types)}, not sensor_msgs/msg/PointCloud2"
        hint = "" if self.reliable else "; best effort can lose large clouds, so publish them reliably"
        return f"nothing received on {self.topic} for {_SILENCE:.0f} s, though it has a publisher{hint}"

    def stop(self) -> None:
        """Pass on no more messages. Unlike `close`, this is for any thread."""
        self._listening = False

    def close(self) -> None:
        if self._subscription is not None:
            self._node.destroy_subscription(self._subscription)
            self._subscription = None

    def _hear(self, message: PointCloud2) -> None:
        self._heard_at = time.monotonic()
        if not self._listening:
            return
        self._receive(message)
        if self._subscription is None:  # it is still being made, on another thread
            return
        # DDS would hoard a backlog of large clouds, where the inbox keeps the newest.
        for later in waiting_messages(self._subscription):
            self._receive(later)
