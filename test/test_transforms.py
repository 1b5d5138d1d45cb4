"""The transform tree, held to the rules of tf2's BufferCore and TimeCache."""

import struct
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation, Slerp
from support import message, shape, xyz_columns

from uniadapter_ros.geometry.pose import Pose
from uniadapter_ros.inputs import transforms
from uniadapter_ros.inputs.bags import typestore
from uniadapter_ros.inputs.frames import read_frame
from uniadapter_ros.inputs.recording import transform_message
from uniadapter_ros.inputs.transforms import TransformTree
from uniadapter_ros.ros.transform_bytes import read_transforms

SECOND = 10**9
STILL = (0, 0, 0, 1)
TILT = Rotation.from_euler("y", 2.2).as_matrix()


def link(tree, parent, child, seconds, x=0.0, yaw=0.0, static=False, tilt=None):
    rotation = Rotation.from_euler("z", yaw).as_matrix() if tilt is None else tilt
    pose = Pose(rotation, np.array([x, 0, 0]), parent)
    tree.add(transform_message(pose, round(seconds * SECOND), child).transforms, static)


def x_at(tree, seconds, frame="camera", target=""):
    return tree.pose(frame, round(seconds * SECOND), target).translation[0]


def moving(times=(100, 101, 102)):
    """A camera whose x is the time."""
    tree = TransformTree()
    for seconds in times:
        link(tree, "odom", "camera", seconds, x=seconds)
    return tree


def test_transforms_chain_and_interpolate():
    tree = TransformTree()
    link(tree, "base_link", "camera", 0, x=1, static=True)
    link(tree, "odom", "base_link", 10)
    link(tree, "odom", "base_link", 11, x=2, yaw=np.pi / 2)
    link(tree, "map", "odom", 0, x=100, static=True)
    link(tree, "map", "shelf", 0, x=90, static=True)
    pose = tree.pose("/camera", 21 * SECOND // 2)
    assert pose.frame == "odom" and np.allclose(pose.translation, [1 + 0.5**0.5, 0.5**0.5, 0])
    assert np.allclose(tree.pose("camera", 10 * SECOND, "shelf").translation, [11, 0, 0])
    assert np.allclose(tree.pose("camera", 0).translation, [2, 1, 0])
    assert tree.pose("camera", 60 * SECOND).frame == "base_link"  # odometry has stopped
    assert tree.pose("elsewhere", 10 * SECOND) is None
    link(tree, "odom", "base_link", 2, x=7)  # a bag starts again
    assert np.allclose(tree.pose("camera", 2 * SECOND).translation, [8, 0, 0])


def test_a_loop_in_the_tree_ends():
    tree = TransformTree()
    link(tree, "a", "b", 1)
    link(tree, "b", "a", 1)
    assert tree.pose("a", SECOND) is None


def test_a_gravity_frame_on_another_branch_is_found():
    tree = TransformTree()
    link(tree, "mast", "camera", 0, x=1, static=True)
    link(tree, "mast", "r1/base_link", 0, x=-2, static=True)
    assert tree.pose("camera", SECOND).frame == "r1/base_link" and x_at(tree, 1) == 3


@pytest.mark.parametrize("static", [False, True])
@pytest.mark.parametrize(
    ("parent", "child", "values", "cause"),
    [
        ("/camera", "camera", (0, 0, 0, *STILL), "its own parent"),
        ("", "camera", (0, 0, 0, *STILL), "no name"),
        ("odom", "", (0, 0, 0, *STILL), "no name"),
        ("odom", "camera", (np.nan, 0, 0, *STILL), "not finite"),
        ("odom", "camera", (0, 0, 0, np.nan, 0, 0, 1), "unit length"),
        ("odom", "camera", (0, 0, 0, 0, 0, 0, 0), "unit length"),
        ("odom", "camera", (0, 0, 0, 0.7, 0, 0, 0.7), "unit length"),
    ],
)
def test_what_tf2_ignores_is_ignored_and_named_once(caplog, parent, child, values, cause, static):
    tree = moving()
    for _ in range(2):
        tree.add_plain([(102 * SECOND, parent, child, values)], static)
    assert [x_at(tree, 100.5), x_at(tree, 102)] == [100.5, 102]
    assert tree.pose("", 102 * SECOND) is None
    assert caplog.text.count(cause) == 1


@pytest.mark.parametrize("stray", [0, 50, 91.9])
def test_a_sample_older_than_the_history_disturbs_nothing(stray):
    tree = moving()
    for _ in range(30):
        link(tree, "odom", "camera", stray, x=-1)
    assert [x_at(tree, 100.5), x_at(tree, 0), x_at(tree, 70)] == [100.5, 102, 102]


@given(st.permutations(range(9)), st.floats(0, 8))
def test_samples_in_any_order_interpolate_as_in_tf2(order, seconds):
    turns = Rotation.random(9, random_state=0)
    tree = TransformTree()
    for n in order:
        link(tree, "odom", "camera", 100 + n, x=n * n, tilt=turns[n].as_matrix())
    pose = tree.pose("camera", round((100 + seconds) * SECOND))
    assert np.allclose(pose.rotation, Slerp(range(9), turns)(seconds).as_matrix(), atol=1e-6)
    assert pose.translation[0] == pytest.approx(np.interp(seconds, range(9), np.arange(9) ** 2), abs=1e-6)


def test_each_sample_has_its_own_parent():
    tree = moving()
    link(tree, "odom", "gripper", 0, x=1000, static=True)
    link(tree, "gripper", "camera", 103, x=5)
    assert [x_at(tree, seconds) for seconds in (101.5, 102.5, 103)] == [101.5, 102, 1005]


@pytest.mark.parametrize("start", [5, 95.05])
def test_time_that_starts_again_replaces_the_history(start):
    tree = moving(np.arange(95, 102, 0.1))
    for n in range(12):
        link(tree, "odom", "camera", start + n / 10, x=-n)
        assert x_at(tree, start + n / 10) == pytest.approx(-n)
    assert x_at(tree, start + 0.25) == pytest.approx(-2.5) and x_at(tree, 0) == -11


def test_one_stamp_from_the_future_does_not_block_the_link():
    tree = moving((100, 101, 1e6))
    for seconds in range(102, 120):
        link(tree, "odom", "camera", seconds, x=seconds)
        assert x_at(tree, seconds) == seconds


def test_a_jump_of_the_clock_keeps_only_static_links():
    tree = moving()
    link(tree, "base_link", "lidar", 0, x=1, static=True)
    tree.forget_moving()
    assert tree.pose("camera", 0) is None and x_at(tree, 5, "lidar") == 1


@pytest.mark.parametrize("mount", ["on odom", "on a tilted base_link"])
@pytest.mark.parametrize(("offset", "words"), [(-1.2, "1.2 s behind"), (1.7e9, "s ahead of")])
def test_late_transforms_and_other_clocks_give_the_last_tilt_and_the_cause(make, mount, offset, words):
    tree = TransformTree()
    child = "camera" if mount == "on odom" else "base_link"
    if child != "camera":
        link(tree, "base_link", "camera", 0, static=True)
    link(tree, "odom", child, 49 + offset)
    link(tree, "odom", child, 50 + offset, tilt=TILT)
    classifier = make()
    cloud = message(xyz_columns(shape("chair", at=(2, 0, 0)) @ TILT), stamp=50, frame="camera")
    frame, _ = read_frame([cloud], tree, classifier.settings)
    assert np.allclose(frame.pose.rotation[2], TILT[2])
    assert classifier.observe(frame)[0].label == "chair"
    warning = classifier.find(frame).warning
    assert words in warning and f"'odom' to '{child}'" in warning


def test_a_cloud_waits_for_its_transform_but_not_again_for_one_that_is_always_late():
    tree = moving()
    threading.Timer(0.05, link, (tree, "odom", "camera", 110, 110)).start()
    assert tree.pose("camera", 110 * SECOND, wait=60).translation[0] == 110
    tree.pose("camera", 111 * SECOND, wait=0.01)
    late = threading.Timer(30, link, (tree, "odom", "camera", 112, 112))
    late.start()
    assert tree.pose("camera", 112 * SECOND, wait=60).translation[0] == 110
    late.cancel()


@pytest.mark.parametrize("period", [0.1, 0])
def test_the_frames_of_passing_objects_expire_and_those_in_use_stay(period):
    tree = moving((100,))
    link(tree, "odom", "lidar", 0, x=1, static=True)
    tree.pose("camera", 100 * SECOND)
    for n in range(5000):
        stamp = round((100 + n * period) * SECOND)
        tree.add_plain([(stamp, "odom", name, (n, 0, 0, *STILL)) for name in (f"object_{n}", "arm")], False)
    assert len(tree._links) < (300 if period else 2100)
    assert tree.pose("object_0", 0) is None
    assert [x_at(tree, 0, name) for name in ("object_4999", "arm", "camera", "lidar")] == [4999, 4999, 100, 1]


def test_a_fast_stream_is_thinned_without_changing_poses():
    tree = TransformTree()
    tree.add_plain([(n * 10**6, "odom", "camera", (n, 0, 0, *STILL)) for n in range(1, 30_001)], False)
    assert len(tree._links["camera"]._samples) < 1200
    assert [x_at(tree, 20.0115), x_at(tree, 30)] == pytest.approx([20_011.5, 30_000])


NAMES = st.text(st.characters(min_codepoint=1, codec="utf-8"), max_size=12)
PLAIN = st.tuples(st.integers(0, 2**31 * SECOND - 1), NAMES, NAMES, st.floats(-1e6, 1e6))


@given(st.lists(PLAIN, max_size=4), st.booleans(), st.data())
def test_messages_are_read_as_rosbags_reads_them(entries, little_endian, data):
    whole = transform_message(Pose(), 0, "")
    whole.transforms = [
        transform_message(Pose(TILT, np.array([x, 2, 3]), parent), stamp, child).transforms[0]
        for stamp, parent, child, x in entries
    ]
    wire = bytes(typestore().serialize_cdr(whole, whole.__msgtype__, little_endian=little_endian))
    assert read_transforms(wire) == [transforms._plain(each) for each in whole.transforms]
    with pytest.raises(ValueError):
        read_transforms(wire[: data.draw(st.integers(0, len(wire) - 1))])


def test_a_count_that_the_message_cannot_hold_is_refused():
    with pytest.raises(ValueError, match="cut short"):
        read_transforms(b"\0\1\0\0" + struct.pack("<I", 2**32 - 1) + bytes(200))


def test_a_late_transform_is_exact_only_while_its_link_stands_still():
    still, driving, turning = TransformTree(), moving(), TransformTree()
    for seconds in (100, 101, 102):
        link(still, "odom", "camera", seconds, x=5)
        link(turning, "odom", "camera", seconds, yaw=seconds / 5)
    late = round(102.5 * SECOND)
    assert [tree.pose("camera", late).exact for tree in (still, driving, turning)] == [True, False, False]
    assert (
        driving.pose("camera", round(102.01 * SECOND)).exact and not still.pose("camera", 110 * SECOND).exact
    )
    assert still.between("camera", "odom", late).translation[0] == 5
    with pytest.raises(ValueError, match="not known for the time"):
        driving.between("camera", "odom", late)
