import time
from types import SimpleNamespace

import numpy as np
import pytest
from support import message, xyz_columns

from uniadapter_ros.inputs.bursts import BURST_PAUSE, LONE_OBJECTS
from uniadapter_ros.ros import inbox as inbox_module
from uniadapter_ros.ros.inbox import REPLAY_NODE, Inbox
from uniadapter_ros.ros.pace import Pace
from uniadapter_ros.settings import Settings
from uniadapter_ros.support.counters import Counters

ONE = xyz_columns(np.ones((4, 3)))
MANY = ONE | {"instance_id": np.arange(4, dtype="i4")}


def drained(messages, **settings):
    counters, settings = Counters(), Settings(**settings)
    inbox, sizes = Inbox(counters), []
    for each in messages:
        inbox.put(each, settings)
    time.sleep(0.05)
    while sum(map(len, sizes)) + counters.counts["dropped"] < len(messages):
        sizes.append(inbox.take(settings).messages)
    return sizes, counters.counts["dropped"]


def test_bursts_are_one_frame_and_whole_frames_are_not_joined():
    burst = [message(ONE, stamp=1 + n / 1000) for n in range(20)]
    frames, dropped = drained(
        [*burst, message(ONE, stamp=1.1), message(MANY, stamp=1.1), message(MANY, stamp=1.1)], max_wait=60
    )
    assert [len(frame) for frame in frames] == [20, 1, 1, 1] and not dropped


def test_under_overload_the_newest_whole_frame_wins():
    messages = [message(ONE, stamp=second) for second in range(1, 51) for _ in range(3)]
    assert drained(messages, max_wait=0.01) == ([messages[-3:]], 147)


def test_burst_gap_decides_what_is_one_moment():
    burst = [message(ONE, stamp=1 + n / 100) for n in range(4)]
    assert [len(drained(burst, burst_gap=gap, max_wait=60)[0]) for gap in (0.005, 0.02)] == [4, 1]


class Clocked:
    """An inbox on a clock that moves only when it waits, or when it is told to."""

    def __init__(self, monkeypatch):
        self.now = 0.0
        self.settings = Settings()
        self.counters = Counters()
        self.inbox = Inbox(self.counters)
        monkeypatch.setattr(inbox_module, "time", SimpleNamespace(monotonic=lambda: self.now))
        monkeypatch.setattr(self.inbox._changed, "wait", lambda seconds: self.sleep(seconds + 1e-9))

    def sleep(self, seconds):
        self.now += seconds

    def publishers(self, *names):
        self.inbox.note_publishers([SimpleNamespace(node_name=n, endpoint_gid=n.encode()) for n in names])

    def ask(self, *messages):
        """The next frame, and whether it was waited for."""
        for each in messages:
            self.inbox.put(each, self.settings)
        sent = self.now
        return self.inbox.take(self.settings), self.now - sent >= BURST_PAUSE

    def waits(self, count, columns=ONE, stamped=True, pause=0.1):
        """For each of that many lone messages, whether it was waited for."""
        waits = []
        for _ in range(count):
            self.sleep(pause)
            waits.append(self.ask(message(columns, stamp=self.now if stamped else 0))[1])
        return waits


@pytest.fixture
def clocked(monkeypatch):
    result = Clocked(monkeypatch)
    result.publishers("detector")
    return result


SHOWING = [True] * LONE_OBJECTS + [False] * 3


@pytest.mark.parametrize("stamped", [True, False])
def test_a_publisher_that_has_shown_that_it_sends_no_bursts_is_answered_at_once(clocked, stamped):
    assert clocked.waits(len(SHOWING), stamped=stamped) == SHOWING


def test_a_burst_after_all_loses_nothing_and_is_waited_for_from_then_on(clocked):
    clocked.waits(len(SHOWING))
    burst = [message(ONE, stamp=50) for _ in range(4)]
    first, waited = clocked.ask(burst[0])
    assert first.messages == burst[:1] and not waited
    rest, waited = clocked.ask(*burst[1:])
    assert rest.messages == burst[1:] and rest.continues and waited
    assert all(clocked.waits(3 * LONE_OBJECTS)) and not clocked.counters.counts["dropped"]


def test_a_burst_that_is_still_queued_stays_whole(clocked):
    clocked.waits(len(SHOWING))
    burst = [message(ONE, stamp=50) for _ in range(4)]
    frame, waited = clocked.ask(*burst)
    assert frame.messages == burst and not frame.continues and waited


def test_each_new_publisher_must_show_it_and_a_replay_is_always_waited_for(clocked):
    clocked.waits(len(SHOWING))
    clocked.publishers("detector", "another")
    assert clocked.waits(len(SHOWING)) == SHOWING
    clocked.publishers("another")
    assert not any(clocked.waits(3))
    clocked.publishers("another", REPLAY_NODE)
    assert all(clocked.waits(3 * LONE_OBJECTS))


def test_empty_clouds_and_hasty_frames_with_no_stamps_show_nothing(clocked):
    clocked.waits(len(SHOWING), xyz_columns(np.ones((0, 3))))
    assert all(clocked.waits(LONE_OBJECTS))
    clocked.publishers("another")
    assert all(clocked.waits(3 * LONE_OBJECTS, stamped=False, pause=0.01))


def test_a_stream_is_known_by_a_frame_that_overtakes_and_ends_with_a_pause():
    def verdicts(times, overtaking):
        pace = Pace()
        return [pace.note(time, overtakes=n in overtaking) or pace.is_stream for n, time in enumerate(times)]

    steady = [10 + n / 10 for n in range(5)]
    assert verdicts(steady, overtaking={1}) == [False, False, True, True, True]
    assert not any(verdicts(steady, overtaking=()))  # each frame waited for the answer before it
    assert verdicts([*steady, 10.9, 11.0, 11.1], overtaking={1})[5:] == [False] * 3
    assert not any(verdicts([10, 12, 14, 16], overtaking={1, 2, 3}))
