"""One input topic's subscription, which follows its publishers."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

from rclpy.callback_groups import CallbackGroup
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, PointCloud2
from vision_msgs.msg import Detection2DArray

from uniadapter_ros.inputs.topics import BOXES, CAMERA_INFO, CLOUD, COMPRESSED, IMAGE, Role, is_compressed
from uniadapter_ros.ros.executor import waiting_messages

MESSAGE_TYPES = {
    CLOUD: PointCloud2,
    IMAGE: Image,
    COMPRESSED: CompressedImage,
    CAMERA_INFO: CameraInfo,
    BOXES: Detection2DArray,
}
SILENCE = 5.0  # seconds
_CLOUDS_QUEUED = 1000  # a whole burst
_OTHERS_QUEUED = 100


class _Terms(NamedTuple):
    kind: str
    reliable: bool = True
    latched: bool = False


class Subscription:
    """A subscription on the terms that its publishers offer.

    A reliable subscriber hears nothing from a best-effort publisher, and a best-effort one loses large
    messages. Only a durable one gets a latched CameraInfo, but that hears no other publisher.

    It is destroyed only on the input thread, so never while a message is being taken from it.
    """

    def __init__(
        self, node: Node, group: CallbackGroup, role: Role, name: str, hear: Callable[[Any], None]
    ) -> None:
        self.topic: str = node.resolve_topic_name(name)
        self.heard = False
        self._node = node
        self._group = group
        self._role = role
        self._name = name
        self._hear = hear
        compressed = is_compressed(self.topic) and COMPRESSED in role.types
        self._terms = _Terms(COMPRESSED if compressed else role.types[0])
        self._subscription: Any = None
        self._publishers: list[Any] = []
        self._heard_at = time.monotonic()

    @property
    def reliable(self) -> bool:
        return self._terms.reliable

    @property
    def publishers(self) -> list[Any]:
        """As they were at the last `match`."""
        return self._publishers

    def match(self, reliability: str) -> None:
        """Subscribe, or subscribe again if the publishers or the setting now call for it."""
        self._publishers = self._node.get_publishers_info_by_topic(self.topic)
        terms = self._offered() or self._terms
        if reliability != "auto":
            terms = terms._replace(reliable=reliability == "reliable")
        if self._subscription is not None and terms == self._terms:
            return
        self.close()
        self._terms = terms
        qos = QoSProfile(
            depth=_CLOUDS_QUEUED if self._role is Role.CLOUD else _OTHERS_QUEUED,
            reliability=ReliabilityPolicy.RELIABLE if terms.reliable else ReliabilityPolicy.BEST_EFFORT,
            durability=DurabilityPolicy.TRANSIENT_LOCAL if terms.latched else DurabilityPolicy.VOLATILE,
        )
        self._subscription = self._node.create_subscription(
            MESSAGE_TYPES[terms.kind], self._name, self._hear, qos, callback_group=self._group
        )

    def waiting(self) -> list[Any]:
        """Take the messages that have come. There are none while it is being made, on another thread."""
        return [] if self._subscription is None else list(waiting_messages(self._subscription))

    def note_message(self) -> None:
        self.heard = True
        self._heard_at = time.monotonic()

    def silence(self) -> str:
        """Why nothing is arriving, or nothing if something is."""
        if time.monotonic() - self._heard_at < SILENCE:
            return ""
        types = {publisher.topic_type for publisher in self._publishers}
        if not types and self._role is Role.CLOUD:
            return (
                f"nothing publishes on {self.topic}: give your topic as topic:=, or remap `{self._name}`; "
                "for a depth camera's images, set depth_topic"
            )
        if not types:
            return f"nothing publishes on {self.topic}: check {self._role.setting}"
        if types.isdisjoint(self._role.types):
            return f"{self.topic} carries {', '.join(types)}, not {' or '.join(self._role.types)}"
        hint = "" if self.reliable else "; best effort can lose large messages, so publish them reliably"
        return f"nothing received on {self.topic} for {SILENCE:.0f} s, though it has a publisher{hint}"

    def close(self) -> None:
        if self._subscription is not None:
            self._node.destroy_subscription(self._subscription)
            self._subscription = None

    def _offered(self) -> _Terms | None:
        """The terms on which all publishers of a fitting type are heard."""
        types = {publisher.topic_type for publisher in self._publishers}
        kind = next((kind for kind in (self._terms.kind, *self._role.types) if kind in types), None)
        if kind is None:
            return None
        offers = [publisher.qos_profile for publisher in self._publishers if publisher.topic_type == kind]
        durable = all(offer.durability == DurabilityPolicy.TRANSIENT_LOCAL for offer in offers)
        reliable = all(offer.reliability != ReliabilityPolicy.BEST_EFFORT for offer in offers)
        return _Terms(kind, reliable, latched=durable and kind == CAMERA_INFO)
