"""Bursts: one frame that is sent as a message for each object."""

from typing import Any

from uniadapter_ros.inputs.decode import holds_one_object, stamp_of
from uniadapter_ros.settings import Settings

BURST_PAUSE = 0.03  # seconds without a message that end a burst
_STRAGGLER = 0.08  # seconds within which a stamped message still belongs to it
_LONGEST_BURST = 1.0  # seconds; a publisher that never changes its stamp must not make one endless frame
LONE_OBJECTS = 10  # messages with no follower, by which publishers show that they send no bursts


class Bursts:
    """Tells which messages, each with one object, show the same moment as the one before."""

    def __init__(self) -> None:
        self.open = False  # the last message may have followers
        self._frame_id = ""
        self._stamp = 0
        self._arrival = 0.0
        self._began = 0.0
        self._objects = 0  # messages with one object, from the present publishers
        self._has_followers = False  # whether any of them had

    @property
    def expected(self) -> bool:
        """Whether followers are worth waiting for. They are, for good, once there has been one."""
        return self._has_followers or self._objects <= LONE_OBJECTS

    def forget_habits(self) -> None:
        """A new publisher has yet to show whether it sends bursts."""
        self._objects = 0
        self._has_followers = False

    def joins(self, message: Any, arrival: float, settings: Settings) -> bool:
        """Call once for each message, with the time in seconds at which it came."""
        alone = holds_one_object(message, settings)
        same_sensor = message.header.frame_id == self._frame_id
        same_moment = abs(stamp_of(message) - self._stamp) / 1e9 <= settings.burst_gap
        patience = _STRAGGLER if self._stamp else BURST_PAUSE
        prompt = arrival - self._arrival <= patience and arrival - self._began <= _LONGEST_BURST
        follows = self.open and alone and same_sensor and same_moment
        joined = follows and prompt

        # With no stamps, frames this close together would join each other if they were answered sooner.
        if follows and arrival - self._arrival <= _STRAGGLER:
            self._has_followers = True
        if alone and message.width * message.height:
            self._objects += 1
        self.open = alone
        self._frame_id = message.header.frame_id
        self._stamp = stamp_of(message)
        self._arrival = arrival
        if not joined:
            self._began = arrival
        return joined
