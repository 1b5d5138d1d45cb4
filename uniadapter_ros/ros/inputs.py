"""The node's input: clouds or a depth camera's images, joined into captures."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

from diagnostic_msgs.msg import KeyValue
from rclpy.callback_groups import CallbackGroup
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile

from uniadapter_ros.errors import SettingError
from uniadapter_ros.inputs.synchroniser import Capture, Record, Synchroniser
from uniadapter_ros.inputs.topics import (
    CALIBRATIONS,
    REGIONS,
    Role,
    Topics,
    check,
    named_in,
    with_calibrations,
)
from uniadapter_ros.ros.subscription import SILENCE, Subscription
from uniadapter_ros.settings import Settings

TOPIC = "objects"
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
_MOST_COLOURLESS = 10  # captures in succession, before the colour's stamps are blamed


class SensorInput:
    """The subscriptions from activation to deactivation. Once made, it belongs to the input thread.

    `calibrations` keeps each topic's last CameraInfo for the next activation, as it may not be sent again.
    """

    def __init__(
        self,
        node: Node,
        group: CallbackGroup,
        settings: Settings,
        receive: Callable[[Capture], None],
        calibrations: dict[str, Record],
    ) -> None:
        self._settings = settings
        self._receive = receive
        self._calibrations = calibrations
        self._listening = True
        self._lost = 0  # by the synchroniser, when it last gave a capture
        self._captured_at = time.monotonic()
        self._subscriptions = {
            role: Subscription(node, group, role, name, partial(self._hear, role))
            for role, name in _names(node, settings).items()
        }
        self._synchroniser = Synchroniser({role: each.topic for role, each in self._subscriptions.items()})
        self._points = self._subscriptions.get(Role.DEPTH) or self._subscriptions[Role.CLOUD]
        for role in CALIBRATIONS.values():
            if record := calibrations.get(self.topics.get(role, "")):
                self._add(role, record.message)
        for subscription in self._subscriptions.values():
            subscription.match(settings.reliability)

    @property
    def topics(self) -> Topics:
        """The topic of each role, after remapping."""
        return self._synchroniser.topics

    @property
    def reliable(self) -> bool:
        return self._points.reliable

    @property
    def publishers(self) -> list[Any]:
        """Of the clouds or depth images."""
        return self._points.publishers

    @property
    def description(self) -> str:
        return ", ".join(dict.fromkeys(reversed(list(self.topics.values()))))

    def values(self) -> list[KeyValue]:
        """The topics, for diagnostics."""
        return [KeyValue(key=role.setting, value=topic) for role, topic in self.topics.items()]

    def tick(self, settings: Settings) -> None:
        """Follow the publishers, and pass on what has waited long enough."""
        self._settings = settings
        self._pass_on()
        for subscription in self._subscriptions.values():
            subscription.match(settings.reliability)

    def silence(self) -> str:
        """Which topics are missing, or why their messages make no frames; nothing if all is well."""
        silences = [each.silence() for role, each in self._subscriptions.items() if self._is_needed(role)]
        return "; ".join(dict.fromkeys(filter(None, reversed(silences)))) or self._mismatch()

    def stop(self) -> None:
        """Pass on no more messages. Unlike `close`, this is for any thread."""
        self._listening = False

    def close(self) -> None:
        for subscription in self._subscriptions.values():
            subscription.close()

    def _hear(self, role: Role, message: Any) -> None:
        self._add(role, message)
        self._pass_on()

    def _pass_on(self) -> None:
        # All that has come is taken at once: DDS would hoard a backlog, where the inbox keeps the newest.
        for role, subscription in self._subscriptions.items():
            for message in subscription.waiting():
                self._add(role, message)
                if role is Role.CLOUD:
                    self._deliver()
        self._deliver()

    def _add(self, role: Role, message: Any) -> None:
        self._subscriptions[role].note_message()
        record = Record(self.topics[role], time.monotonic_ns(), message)
        self._synchroniser.add(role, record)
        if role in CALIBRATIONS.values():
            self._calibrations[record.topic] = record

    def _deliver(self) -> None:
        for capture in self._synchroniser.take(time.monotonic_ns(), self._settings.stamp_tolerance):
            self._lost = self._synchroniser.lost
            self._captured_at = time.monotonic()
            if self._listening:
                self._receive(capture)

    def _is_needed(self, role: Role) -> bool:
        """One CameraInfo is enough. A depth camera's frames are refused if they need the colour's."""
        if role is Role.COLOUR_INFO and Role.DEPTH in self.topics and not self._settings.colour_info_topic:
            return False
        return role not in CALIBRATIONS.values() or not self._subscriptions[role].heard

    def _mismatch(self) -> str:
        synchroniser = self._synchroniser
        starved = synchroniser.lost > self._lost and time.monotonic() - self._captured_at >= SILENCE
        if starved and synchroniser.lead in REGIONS:
            return self._apart(Role.DEPTH, "give them the stamp of the image that they were made from")
        if synchroniser.colourless >= _MOST_COLOURLESS:
            return self._apart(Role.COLOUR, "frames go without colour")
        return ""

    def _apart(self, role: Role, advice: str) -> str:
        lead = self._synchroniser.lead
        ours, theirs = (self._synchroniser.newest(each) for each in (lead, role))
        if ours is None or theirs is None:
            return ""  # its silence is reported in due course
        return (
            f"the messages on {self.topics[lead]} find none on {self.topics[role]} within stamp_tolerance "
            f"({self._settings.stamp_tolerance:g} s); the newest are stamped {ours / 1e9:.3f} and "
            f"{theirs / 1e9:.3f}: {advice}"
        )


def _names(node: Node, settings: Settings) -> dict[Role, str]:
    """The name to subscribe to for each role. A CameraInfo lies beside its image, once that is remapped."""
    named = named_in(settings)
    if Role.DEPTH not in named:
        named[Role.CLOUD] = TOPIC
    resolved = {role: node.resolve_topic_name(name) for role, name in named.items()}
    return with_calibrations(resolved) | named


def check_topics(node: Node, settings: Settings) -> None:
    """Raise if the settings name topics that the node cannot listen to."""
    check(named_in(settings))
    for role, name in named_in(settings).items():
        try:
            node.resolve_topic_name(name)
        except (RuntimeError, ValueError) as error:
            raise SettingError(f"{role.setting}: '{name}' is not a valid topic name") from error
