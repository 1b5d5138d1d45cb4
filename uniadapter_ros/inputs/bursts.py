"""Bursts: one frame that is sent as a message for each object."""

from typing import Any

from uniadapter_ros.inputs.decode import holds_one_object, stamp_of
from uniadapter_ros.settings import Settings

BURST_PAUSE = 0.03  # seconds without a message that end a burst
_STRAGGLER = 0.08  # seconds within which a stamped message still belongs to it
_LONGEST_BURST = 1.0  # seconds; a publisher that never changes its stamp must not make one endless frame


class Bursts:
    """Tells which messages, each with one object, show the same moment as the one before."""

    def __init__(self) -> None:
        self.open = False  # the last message may have followers
        self._frame_id = ""
        self._stamp = 0
        self._arrival = 0.0
        self._began = 0.0

    def joins(self, message: Any, arrival: float, settings: Settings) -> bool:
        """Call once for each message, with the time in seconds at which it came."""
        alone = holds_one_object(message, settings)
        same_sensor = message.header.frame_id == self._frame_id
        same_moment = abs(stamp_of(message) - self._stamp) / 1e9 <= settings.burst_gap
        patience = _STRAGGLER if self._stamp else BURST_PAUSE
        prompt = arrival - self._arrival <= patience and arrival - self._began <= _LONGEST_BURST
        joined = self.open and alone and same_sensor and same_moment and prompt

        self.open = alone
        self._frame_id = message.header.frame_id
        self._stamp = stamp_of(message)
        self._arrival = arrival
        if not joined:
            self._began = arrival
        return joined
