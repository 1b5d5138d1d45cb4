"""The subscriptions to /tf and /tf_static."""

import logging
import threading
import time
from collections import Counter
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.clock import JumpThreshold
from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription
from tf2_msgs.msg import TFMessage

from uniadapter_ros.inputs.transforms import TransformTree
from uniadapter_ros.ros.executor import waiting_messages
from uniadapter_ros.ros.transform_bytes import read_transforms

_DEPTH = 100  # as tf2's listener
_POLL_PERIOD = 0.01  # seconds
_REST_PER_WORK = 4  # so transforms take at most a fifth of a core
_BYTES_A_PUBLISHER = 50_000  # in one batch, about 500 transforms; more would make the rest too long

_log = logging.getLogger(__name__)


class _Polled(ReentrantCallbackGroup):
    """Subscriptions that the executor leaves alone."""

    def can_execute(self, entity: Any) -> bool:
        return not isinstance(entity, Subscription)  # their events, such as a QoS mismatch, still run


class TransformInput:
    """Keeps `tree` up to date until it is closed.

    A robot can publish a thousand messages a second. Waking the executor for each would starve the
    clouds, so a thread takes them in batches.
    """

    def __init__(self, node: Node) -> None:
        self.tree = TransformTree()
        self._node = node
        # Reliable, as tf2's listener: a large cloud from the same process can displace them in transport.
        moving = QoSProfile(depth=_DEPTH)
        fixed = QoSProfile(depth=_DEPTH, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self._moving = _subscribe(node, "/tf", moving)
        self._fixed = _subscribe(node, "/tf_static", fixed)
        back = JumpThreshold(min_forward=None, min_backward=Duration(nanoseconds=-1), on_clock_change=True)
        self._jumps = node.get_clock().create_jump_callback(
            back, post_callback=lambda _: self.tree.forget_moving()
        )
        self._polling = threading.Lock()
        self._rest_until = 0.0
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, name="transforms", daemon=True)
        self._thread.start()

    def match_publishers(self) -> None:
        """Go over to best effort, which hears every publisher, once one appears that offers no more."""
        if self._moving.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT:
            return
        publishers = self._node.get_publishers_info_by_topic(self._moving.topic_name)
        if any(each.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT for each in publishers):
            lenient = QoSProfile(depth=_DEPTH, reliability=ReliabilityPolicy.BEST_EFFORT)
            self._moving = _subscribe(self._node, "/tf", lenient)

    def poll(self) -> None:
        """Take in what has arrived, unless that is under way or has had its share of time."""
        if time.monotonic() < self._rest_until or not self._polling.acquire(blocking=False):
            return
        try:
            start = time.thread_time()
            self._take(self._fixed, static=True)
            self._take(self._moving, static=False)
            self._rest_until = time.monotonic() + _REST_PER_WORK * (time.thread_time() - start)
        finally:
            self._polling.release()

    def close(self) -> None:
        self._closed.set()
        self._thread.join()
        self._jumps.unregister()

    def _run(self) -> None:
        while not self._closed.wait(_POLL_PERIOD):
            try:
                self.poll()
            except Exception:
                _log.exception("cannot take transforms")

    def _take(self, subscription: Subscription, static: bool) -> None:
        batch = list(waiting_messages(subscription))
        if not static:
            batch = _newest(batch)
        for data in batch:
            try:
                self.tree.add_plain(read_transforms(data), static)
            except ValueError as error:
                _log.warning("a message on %s is ignored: %s", subscription.topic_name, error)


def _newest(batch: list[bytes]) -> list[bytes]:
    """The batch without the older messages of a flood. Messages of one size stand for one publisher."""
    taken: Counter[int] = Counter()
    kept = []
    for data in reversed(batch):
        if taken[len(data)] < _BYTES_A_PUBLISHER:
            taken[len(data)] += len(data)
            kept.append(data)
    return kept[::-1]


def _subscribe(node: Node, topic: str, qos: QoSProfile) -> Subscription:
    return node.create_subscription(TFMessage, topic, lambda _: None, qos, callback_group=_Polled(), raw=True)
