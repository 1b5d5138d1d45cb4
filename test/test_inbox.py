import time

import numpy as np
from support import message, xyz_columns

from uniadapter_ros.ros.inbox import Inbox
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
