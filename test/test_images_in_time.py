"""Joining topics by their stamps, and finding them in bags."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rgbd import SECOND, TOPICS, boxes, header, image, info, view
from rosbags import rosbag1
from rosbags.typesys import Stores, get_typestore
from support import command

from uniadapter_ros.errors import UniAdapterError
from uniadapter_ros.geometry.cloud import Cloud
from uniadapter_ros.inputs.bag_topics import input_topics
from uniadapter_ros.inputs.bags import Bag, Record
from uniadapter_ros.inputs.recording import cloud_message, serialized, write_bag
from uniadapter_ros.inputs.synchroniser import Synchroniser
from uniadapter_ros.inputs.topics import Role, named_in, with_calibrations
from uniadapter_ros.inputs.transforms import TransformTree
from uniadapter_ros.settings import Settings

MS = 10**6
CLOUD, DEPTH, COLOUR, MASK = Role.CLOUD, Role.DEPTH, Role.COLOUR, Role.MASK


class Run:
    """Times and stamps are in milliseconds. Each CameraInfo is sent once, at the start."""

    def __init__(self, *roles, calibrated=True):
        self.synchroniser = Synchroniser(with_calibrations({role: TOPICS[role] for role in roles}))
        self.captures = []  # when each came out, and its stamps
        for role in self.synchroniser.topics.keys() - roles if calibrated else ():
            self.send(0, role, 0)

    def send(self, time, role, stamp, data=b""):
        message = SimpleNamespace(header=header(stamp * MS), data=data)
        self.synchroniser.add(role, Record("", time * MS, message))
        return self.tick(time)

    def tick(self, time):
        for capture in self.synchroniser.take(time * MS, 0.05):
            stamps = {role: each.stamp // MS for role, each in capture.records.items() if role in TOPICS}
            self.captures.append((time, stamps))
        return self

    def play(self, events):
        for event in sorted(events, key=lambda event: event[0]):
            self.send(*event)
        return self


@given(st.integers(-300, 3000), st.integers(-15, 15), st.integers(1, 7), st.integers(0, 2))
def test_a_mask_gets_the_images_of_its_own_stamp_however_late_and_rare(delay, offset, every, loops):
    frames = [(33 * n, 1000 + 33 * (n % 100)) for n in range(100 * (loops + 1))]
    events = [(time, DEPTH, stamp) for time, stamp in frames]
    events += [(time + 3, COLOUR, stamp + offset) for time, stamp in frames]
    masks = [(time + delay, MASK, stamp + offset) for time, stamp in frames[::every]]
    run = Run(DEPTH, COLOUR, MASK).play(events + masks).tick(10**6)
    expected = [{MASK: stamp, DEPTH: stamp - offset, COLOUR: stamp} for _, _, stamp in masks]
    assert [stamps for _, stamps in run.captures] == expected and not run.synchroniser.lost


def test_a_frame_comes_out_with_its_last_message():
    run = Run(DEPTH, COLOUR, MASK)
    for n in range(5):
        run.play(
            [
                (100 * n, MASK, 100 * n),
                (100 * n + 1, COLOUR, 100 * n),
                (100 * n + 2, DEPTH, 100 * n - 8 * bool(n)),
            ]
        )
    assert [time for time, _ in run.captures] == [2, 102, 202, 302, 402]


def test_a_mask_whose_depth_was_lost_does_not_take_a_neighbours():
    events = [(33 * n, DEPTH, 33 * n) for n in range(20) if n != 10]
    run = Run(DEPTH, MASK).play([*events, (700, MASK, 330), (710, MASK, 363)])
    assert run.captures == [(710, {MASK: 363, DEPTH: 363})] and run.synchroniser.lost == 1


def test_a_lone_frame_with_unequal_stamps_and_a_late_calibration():
    run = Run(DEPTH, MASK, calibrated=False).send(0, DEPTH, 100).send(1, MASK, 120).tick(500)
    assert not run.captures
    assert run.send(600, Role.DEPTH_INFO, 0).captures == [(600, {MASK: 120, DEPTH: 100})]


def test_a_silent_colour_topic_delays_one_cloud_and_is_used_again_when_it_returns():
    events = [(100 * n, CLOUD, 100 * n) for n in range(1, 31)]
    events += [(100 * n + 20, COLOUR, 100 * n) for n in [*range(1, 10), *range(20, 31)]]
    run = Run(CLOUD, COLOUR).play(events)
    assert [stamps[CLOUD] for _, stamps in run.captures] == list(range(100, 3100, 100))
    assert [stamps[CLOUD] for _, stamps in run.captures if COLOUR not in stamps] == list(
        range(1000, 2100, 100)
    )
    assert [stamps[CLOUD] for time, stamps in run.captures if time > stamps[CLOUD] + 20] == [1000, 1100, 1200]


def test_unstamped_messages_go_with_the_newest_while_that_is_fresh():
    run = Run(DEPTH, COLOUR).play([(0, COLOUR, 0), (10, DEPTH, 0), (5000, DEPTH, 0)]).tick(6000)
    assert [COLOUR in stamps for _, stamps in run.captures] == [True, False]


def test_images_whose_masks_never_come_do_not_pile_up():
    run, data = Run(DEPTH, MASK), bytes(8 << 20)
    for n in range(100):
        run.send(n, DEPTH, 100 * n, data)
    run.send(100, MASK, 6700).send(101, MASK, 6800)
    assert [stamps[DEPTH] for _, stamps in run.captures] == [6800]  # the last 256 MB
    assert not run.tick(40_000).send(40_000, MASK, 9900).tick(60_000).captures[1:]


def camera_bag(path, extra=()):
    depth, colour, mask = view()
    messages = {
        "/cam/depth/image_raw": image(depth, "32FC1"),
        "/cam/depth/camera_info": info(),
        "/cam/color/image_raw": image(colour, "rgb8"),
        "/cam/infra1/image_raw": image(mask.astype("u2"), "16UC1"),
        "/sam/instances": image(mask.astype("u2"), "16UC1"),
        **dict(extra),
    }
    write_bag(path, [Record(topic, SECOND, message) for topic, message in messages.items() if message])
    return Bag(path)


def chosen(bag, **settings):
    topics = input_topics(bag, named_in(Settings(**settings)))
    return {role.value: name for role, name in topics.items() if role is not Role.COLOUR_INFO}


def test_a_bags_topics_are_found_only_where_there_is_no_doubt(tmp_path):
    depth = {"depth": "/cam/depth/image_raw", "depth_info": "/cam/depth/camera_info"}
    everything = depth | {"colour": "/cam/color/image_raw", "mask": "/sam/instances"}
    assert chosen(camera_bag(tmp_path / "plain")) == everything
    assert chosen(Bag(tmp_path / "plain"), depth_topic="cam/depth/image_raw") == depth

    mixed = camera_bag(tmp_path / "mixed", {"/points": cloud_message(Cloud(np.ones((1, 3))), SECOND, "map")})
    assert chosen(mixed) == {"cloud": "/points"} and chosen(mixed, mask_topic="/sam/instances") == everything

    moved = camera_bag(tmp_path / "moved", {"/cam/depth/camera_info": None, "/info": info()})
    assert chosen(moved)["depth_info"] == "/info"
    for name, extra, cause in [
        (
            "both",
            {"/yolo": boxes(view()[2])},
            "/sam/instances and /yolo: choose one with --mask-topic or --boxes",
        ),
        (
            "bare",
            {"/cam/depth/camera_info": None},
            "no .*CameraInfo topic /cam/depth/camera_info for --depth-info",
        ),
    ]:
        with pytest.raises(UniAdapterError, match=cause):
            chosen(camera_bag(tmp_path / name, extra))


def test_evaluate_reads_images_and_says_what_found_no_partner(tmp_path, capsys):
    depth, _, mask = view()
    records = [Record("/depth/image", n * SECOND, image(depth, "32FC1", n * SECOND)) for n in (1, 2, 3)]
    records += [Record("/mask", (n + 1) * SECOND, image(mask, "mono8", n * SECOND)) for n in (1, 3, 4)]
    write_bag(tmp_path / "bag", [*records, Record("/depth/camera_info", 9 * SECOND, info(0))])
    results = command(
        capsys, "evaluate", tmp_path / "bag", "-o", tmp_path, "--encoder=builtin", "--methods=none"
    )
    rows = (tmp_path / "predictions.csv").read_text().splitlines()[1:]
    assert [row.split(",")[2:4] for row in rows] == [[f"{n}.000000000", id] for n in (1, 3) for id in "12"]
    assert "1 messages of /mask have none on /depth/image" in str(results)


def test_a_ros1_bag_of_images_can_be_read_and_sent_on(tmp_path):
    store = get_typestore(Stores.ROS1_NOETIC)
    depth, calibration = image(view()[0], "32FC1"), info()
    old_header = store.types["std_msgs/msg/Header"](0, depth.header.stamp, "optical")
    values = [value for name, value in vars(calibration).items() if name not in ("header", "__msgtype__")]
    old = {
        "/depth/image": replace(depth, header=old_header),
        "/depth/camera_info": store.types[calibration.__msgtype__](old_header, *values),
    }
    with rosbag1.Writer(tmp_path / "r.bag") as writer:
        for topic, message in old.items():
            connection = writer.add_connection(topic, message.__msgtype__, typestore=store)
            writer.write(connection, SECOND, store.serialize_ros1(message, message.__msgtype__))
    bag = Bag(tmp_path / "r.bag")
    (moment,) = bag.moments(input_topics(bag, {}), Settings())
    assert moment.read(TransformTree(), Settings())[0].clouds[0].xyz[:, 2].max() == 2
    assert serialized(moment.captures[0].message(Role.DEPTH_INFO)) == serialized(calibration)
