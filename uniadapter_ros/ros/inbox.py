"""The queue between the subscription and the worker: whole frames, and the newest wins."""

import threading
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from uniadapter_ros.inputs.bursts import BURST_PAUSE, Bursts
from uniadapter_ros.inputs.synchroniser import Capture
from uniadapter_ros.inputs.topics import Role
from uniadapter_ros.ros.pace import Pace
from uniadapter_ros.settings import Settings
from uniadapter_ros.support.counters import Counters

REPLAY_NODE = "uniadapter_replay"
_MAX_FRAMES = 256


@dataclass
class Delivery:
    """The messages of one frame, and when the last came."""

    messages: list[Any] = field(default_factory=list)
    arrived: float = 0.0
    points: int = 0
    continues: bool = False
    capture: Capture | None = None  # of the first message


class Inbox:
    """Holds frames for `max_wait` to ride out jitter. Every message that is dropped is counted."""

    def __init__(self, counters: Counters) -> None:
        self._counts = counters.counts
        self._frames: deque[Delivery] = deque()
        self._bursts = Bursts()
        self._changed = threading.Condition()
        self._closed = False
        self._publishers: set[bytes] = set()
        self._always_waits = True
        self._pace = Pace()
        self._answering = False  # the frame that was taken last may still wait for a slow encoder

    def note_publishers(self, publishers: Sequence[Any]) -> None:
        """Say who publishes now, as `Node.get_publishers_info_by_topic` lists them.

        Those that have shown that they send no bursts are answered at once. Should one come after all, its
        first message may make a frame of its own. So a replay, which must make the frames that `evaluate`
        makes, is always waited for.
        """
        ids = {bytes(publisher.endpoint_gid) for publisher in publishers}
        with self._changed:
            if ids - self._publishers:
                self._bursts.forget_habits()
            self._publishers = ids
            self._always_waits = not ids or any(each.node_name == REPLAY_NODE for each in publishers)

    def put(self, message: Any, settings: Settings, capture: Capture | None = None) -> None:
        """Queue a cloud or a depth image, with the messages that go with it."""
        now = time.monotonic()
        is_cloud = capture is None or Role.CLOUD in capture.records
        # A compressed image does not tell its size, which is at least a pixel for every few bytes.
        points = message.width * message.height if hasattr(message, "width") else len(message.data)
        with self._changed:
            self._counts["messages"] += 1
            joins = is_cloud and self._bursts.joins(message, now, settings)
            if not joins:
                self._pace.note(now, overtakes=self._answering or bool(self._frames))
            if not (joins and self._frames):
                self._frames.append(Delivery(continues=joins and points > 0, capture=capture))
            frame = self._frames[-1]
            frame.arrived = now
            if len(frame.messages) > settings.max_objects or frame.points > settings.max_points:
                self._counts["refused"] += 1  # its frame is past a limit already
            else:
                frame.messages.append(message)
                frame.points += points
            self._trim(now, settings)
            self._changed.notify()

    def take(self, settings: Settings) -> Delivery | None:
        """The next whole frame, or None once closed."""
        with self._changed:
            while not self._closed:
                now = time.monotonic()
                self._trim(now, settings)
                if self._whole_frames(now):
                    self._answering = True
                    return self._frames.popleft()
                self._changed.wait(self._frames[-1].arrived + BURST_PAUSE - now if self._frames else None)
            return None

    def has_more(self) -> bool:
        """Whether a newer frame has begun to arrive, or it is time to stop."""
        return bool(self._frames) or self._closed

    def is_stream(self) -> bool:
        """Whether another frame will soon come, whether or not this one is answered."""
        return self._pace.is_stream

    def note_answered(self) -> None:
        """Call it before anything is published, since that may bring on the next frame."""
        self._answering = False

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._counts["dropped"] += sum(len(frame.messages) for frame in self._frames)
            self._frames.clear()
            self._changed.notify()

    def _whole_frames(self, now: float) -> int:
        """How many frames are whole. The last is not while the rest of its burst may still come."""
        waits = self._bursts.open and (self._always_waits or self._bursts.expected)
        if self._frames and waits and now - self._frames[-1].arrived < BURST_PAUSE:
            return len(self._frames) - 1
        return len(self._frames)

    def _trim(self, now: float, settings: Settings) -> None:
        frames = self._frames
        crowded = len(frames) > _MAX_FRAMES or sum(frame.points for frame in frames) > settings.max_points
        if frames and (crowded or now - frames[0].arrived > settings.max_wait):
            while self._whole_frames(now) > 1:
                if frames[0].continues and len(frames) == 2:
                    break  # the rest of a frame that was begun is not given up for just one newer frame
                self._counts["dropped"] += len(frames.popleft().messages)
