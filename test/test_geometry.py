"""Sampling, cleaning, boxes, transforms, gravity and segmentation."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation
from support import shape

from uniadapter_ros.demo.scene import ROOM, camera_pose, capture
from uniadapter_ros.errors import CloudError
from uniadapter_ros.geometry.boxes import upright_box
from uniadapter_ros.geometry.cloud import Cloud
from uniadapter_ros.geometry.pose import Pose
from uniadapter_ros.geometry.sampling import farthest_points
from uniadapter_ros.inputs.bags import CLOUD, Bag
from uniadapter_ros.inputs.decode import decode
from uniadapter_ros.inputs.files import read_cloud
from uniadapter_ros.inputs.frames import Frame
from uniadapter_ros.objects.scene import find_objects, lone_object
from uniadapter_ros.objects.segment import segment
from uniadapter_ros.settings import Settings

SECOND = 10**9


@given(st.integers(0, 999), st.integers(5, 300))
def test_farthest_points_match_the_definition(seed, count):
    xyz = np.random.default_rng(seed).normal(size=(count, 3)).astype("f4")
    chosen = [0]
    for _ in range(4):
        chosen.append(cKDTree(xyz[chosen]).query(xyz)[0].argmax())
    assert farthest_points(xyz, 5, -1.0).tolist() == chosen


@given(st.floats(0, 7))
def test_boxes_are_tight_at_any_yaw(yaw):
    xyz = shape("table", yaw=yaw, at=(3, -2, 1))
    box = upright_box(xyz.astype("f4"))
    assert np.allclose(box.size, [1.4, 0.8, 0.74], atol=0.03)
    assert np.all(np.abs((xyz - box.centre) @ box.rotation) <= box.size / 2 + 1e-4)
    assert np.allclose(box.rotation[:, 2], [0, 0, 1]) and np.linalg.det(box.rotation) > 0.999


def test_strays_and_far_clumps_are_removed():
    rng, chair = np.random.default_rng(0), shape("chair")
    noisy = np.r_[chair, rng.uniform(-2, 2, (75, 3)), rng.normal(3, 0.02, (60, 3))]
    sizes = [lone_object(Cloud(xyz), Settings()).box.size for xyz in (chair, noisy)]
    assert np.allclose(*sizes, atol=0.1)
    assert lone_object(Cloud(noisy), Settings(remove_strays=False)).box.size.min() > 3


@pytest.fixture(scope="module")
def room():
    return capture(ROOM, camera_pose(0), np.random.default_rng(0))


@pytest.mark.parametrize("frame", ["camera_optical_frame", "camera", ""])
def test_up_comes_from_the_support_plane(room, frame):
    dense_floor = np.r_[np.arange(len(room)), np.flatnonzero(room.ids < 0).repeat(8)]
    scene = find_objects(Frame([room.select(dense_floor)], frame_id=frame), Settings())
    assert not scene.warning
    assert scene.objects[0].box.rotation[:, 2] @ camera_pose(0).rotation[2] > 0.999


def test_an_optical_frame_gets_its_convention_and_a_warning():
    optical = shape("chair", at=(2, 0, 0))[:, [1, 2, 0]] * [-1, -1, 1]
    scene = find_objects(Frame([Cloud(optical)], frame_id="cam_optical_frame"), Settings())
    assert np.allclose(scene.objects[0].box.rotation[:, 2], [0, -1, 0])
    assert "cam_optical_frame" in scene.warning and "/tf" in scene.warning


def test_the_table_top_preset_finds_what_stands_on_the_table(room):
    frame = Frame([replace(room, ids=None)], pose=camera_pose(0))
    found = np.array([item.centre for item in find_objects(frame, Settings(segment=True)).objects])
    assert len(found) == 4
    assert cKDTree(found[:, :2]).query([(p.x, p.y) for p in ROOM if p.z])[0].max() < 0.15


def test_segmenting_a_real_table_top(shared):
    cloud = read_cloud(shared / "data/sensor_files/mosd_test47_labelled.pcd", Settings())
    up = find_objects(Frame([cloud]), Settings()).objects[0].box.rotation[:, 2]
    groups = [rows for _, rows in segment(cloud.xyz, up, Settings())]
    again = [rows for _, rows in segment(cloud.xyz, up, Settings())]
    assert all(np.array_equal(a, b) for a, b in zip(groups, again, strict=True))
    assert np.mean(cloud.ids[np.concatenate(groups)] == 1) < 0.02
    # Objects 30 and 70 touch, as do 40 and 50, and clustering cannot part them.
    for together in ([20], [60], [30, 70], [40, 50]):
        rows = np.flatnonzero(np.isin(cloud.ids, together))
        assert max(len(np.intersect1d(g, rows)) / len(np.union1d(g, rows)) for g in groups) > 0.9


def test_segmenting_a_real_lidar_scan(shared):
    bag, settings = (
        Bag(shared / "data/sensor_files/embag_luminar_ros1.bag"),
        Settings(segment=True, segment_preset="outdoor"),
    )
    record = next(bag.records([bag.topic_of(CLOUD, None, "")]))
    objects = find_objects(Frame([decode(record.message, settings)]), settings).objects
    assert len(objects) >= 3 and all(0.5 < np.linalg.norm(item.box.size) < 26 for item in objects)


@pytest.mark.parametrize("axis", ["x", "y", "z", "-x", "-y", "-z"])
def test_the_up_setting(axis):
    up = np.eye(3)["xyz".index(axis[-1])] * (-1 if axis[0] == "-" else 1)
    lamp = Rotation.align_vectors([up], [[0, 0, 1]])[0].apply(shape("lamp"))
    scene = find_objects(Frame([Cloud(lamp)], frame_id="camera_optical_frame"), Settings(up=axis))
    for observation in (scene.objects[0], lone_object(Cloud(lamp), Settings(up=axis))):
        assert np.allclose(observation.box.rotation[:, 2], up)
        assert np.allclose(
            observation.sample.xyz[:, 2],
            lone_object(Cloud(shape("lamp")), Settings()).sample.xyz[:, 2],
            atol=1e-5,
        )
    assert not scene.warning


@pytest.mark.parametrize(
    ("mode", "field", "count"),
    [("auto", "label", 2), ("auto", "instance", 1), ("always", "instance", 2), ("never", "label", 1)],
)
def test_split_ids(mode, field, count):
    xyz = np.r_[shape("chair"), shape("chair", at=(3, 0, 0))]
    frame = Frame([Cloud(xyz, None, np.full(len(xyz), 4), field)], frame_id="map")
    assert [each.id for each in find_objects(frame, Settings(split_ids=mode)).objects] == ["4", "4_1"][:count]


def test_the_room_preset_finds_furniture_on_a_floor():
    places = {"chair": (0, 0, 0), "table": (2, 0, 0), "sofa": (0, 2.5, 0)}
    floor = np.c_[np.random.default_rng(0).uniform(-2, 4, (30_000, 2)), np.zeros(30_000)]
    xyz = np.concatenate([floor, *(shape(name, count=8000, at=at) for name, at in places.items())])
    found = find_objects(
        Frame([Cloud(xyz)], pose=Pose()), Settings(segment=True, segment_preset="room")
    ).objects
    assert len(found) == 3
    assert (
        cKDTree([each.box.centre[:2] for each in found]).query([at[:2] for at in places.values()])[0].max()
        < 0.15
    )


def test_clouds_frames_and_poses_as_users_make_them():
    holed = [*shape("chair").tolist(), [np.nan] * 3, [0, 0, 0]]
    (chair,) = find_objects(
        Frame([Cloud(holed)], pose=Pose(np.eye(3).tolist(), (1, 2, 3), "odom")), Settings()
    ).objects
    assert chair.count == 1500 and np.allclose(chair.centre - chair.points.mean(0), [1, 2, 3], atol=0.03)
    for make, cause in (
        (lambda: Cloud(np.zeros((5, 6))), r"xyz must be \[n, 3\]"),
        (lambda: Cloud(np.zeros((5, 3)), ids=np.zeros(4)), "5 points, but 4 rows of ids"),
        (lambda: Frame([np.zeros((5, 3))]), "list of clouds"),
        (lambda: Pose([0, 0, 0, 1]), "3 x 3 rotation"),
        (lambda: Pose(translation=[np.nan, 0, 0]), "three finite"),
    ):
        with pytest.raises(CloudError, match=cause):
            make()
