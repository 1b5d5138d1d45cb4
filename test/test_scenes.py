"""Raw scenes: gravity, supports, the workspace, and boxes that stand still."""

from collections import Counter
from dataclasses import replace
from itertools import accumulate, pairwise

import numpy as np
import pytest
from depth_scenes import CAMERA, POSE, TABLE, block, mug, photograph
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from support import shape

from benchmarks import shots
from benchmarks.scenes import VARIANTS, tally_raw, tally_room, yaw_spread
from uniadapter_ros import Cloud, Frame, Pose
from uniadapter_ros.geometry.boxes import upright_box
from uniadapter_ros.geometry.clusters import clusters
from uniadapter_ros.geometry.planes import large_planes
from uniadapter_ros.geometry.yaw import steady_box
from uniadapter_ros.objects.preparation import steadied
from uniadapter_ros.objects.scene import find_objects, lone_object
from uniadapter_ros.settings import Settings

FLOOR = block(2, 0, (8, 8, 0.01), -0.71)
CAN = (0.06, 0.06, 0.12)


@pytest.fixture(scope="module")
def shot():
    beside = block(1.6, -0.5, (0.2, 0.2, 0.8), -0.7)
    return photograph([block(0.7, 0.2, CAN), mug(0.8, -0.1), block(1.1, 0.1, CAN)], [TABLE, FLOOR, beside])


def found(frame, **settings):
    return find_objects(frame, Settings(**settings))


def owners(shot, scene):
    return sorted(np.bincount(shot.mask.take(cloud.cells_of(rows))).argmax() for cloud, rows in scene.members)


@given(st.integers(0, 999))
def test_planes_come_largest_first(seed):
    rng = np.random.default_rng(seed)
    turn = Rotation.random(random_state=seed).as_matrix()
    floor = rng.uniform(-1, 1, (600, 3)) * [1, 1, 0.002]
    wall = rng.uniform(-1, 1, (300, 3)) * [0.002, 1, 1] + [1, 0, 1]
    xyz = rng.permutation(np.r_[floor, wall, rng.uniform(-1, 1, (200, 3))]) @ turn.T + 1e5
    normals = np.array([plane.normal for plane in large_planes(xyz, 0.01, 0.1)])
    assert np.allclose(np.abs(normals @ turn), [[0, 0, 1], [1, 0, 0]], atol=0.01)


@given(st.integers(0, 999))
def test_clusters_part_at_gaps(seed):
    rng = np.random.default_rng(seed)
    places = rng.permutation(np.repeat([0, 0.15, 40], 400))
    xyz = rng.uniform(0, 0.1, (1200, 3)) * [1, 1, 0] + np.outer(places, [1, 0, 0])
    assert sorted(places[rows].mean().round(2) for rows in clusters(xyz, 0.015, 50)) == [0, 0.15, 40]


def test_the_table_gives_gravity_and_its_own_objects(shot):
    scene = found(shot.frame())
    assert not scene.warning and scene.pose.rotation[2] @ shot.up > 0.9999
    assert owners(shot, scene) == [1, 2, 3]
    outline = POSE.apply(scene.support.outline)
    assert np.allclose(outline[:, 2], 0, atol=0.002) and np.abs(outline[:, 1]).max() < 0.47
    edges = np.roll(outline, -1, 0) - outline
    assert (np.cross(edges, np.roll(edges, -1, 0))[:, 2] > 0).all()


def test_a_camera_on_its_side_gets_the_table_and_a_warning(shot):
    rolled = shot.rolled(90)
    scene = found(rolled.frame())
    assert scene.pose.rotation[2] @ rolled.up > 0.999 and "If that is a wall" in scene.warning
    assert owners(rolled, scene) == [1, 2, 3]


def test_an_object_against_a_wall_is_found():
    shot = photograph([block(0.97, 0, CAN), block(0.7, 0.2, CAN)], [TABLE, block(1.01, 0, (0.02, 3, 2))])
    assert owners(shot, found(shot.frame())) == [1, 2]


def test_boxes_stand_on_the_table_or_on_what_is_under_them():
    book = block(0.8, 0, (0.2, 0.2, 0.025))
    shot = photograph(
        [book, block(0.8, 0, CAN, 0.025), block(0.7, 0.25, CAN), block(0.7, -0.25, CAN, 0.1)], [TABLE]
    )
    for frame, wanted in ((shot.frame(mask=shot.mask), [0, 0.025, 0, 0.1]), (shot.frame(), [0, 0, 0.1])):
        bottoms = [POSE.apply(each.box.corners)[:, 2].min() for each in found(frame).objects]
        assert np.allclose(sorted(bottoms), sorted(wanted), atol=0.006)


@pytest.mark.parametrize("marked", [False, True])
def test_the_workspace_is_in_the_fixed_frame_or_else_the_clouds(shot, marked):
    frame = shot.frame(mask=shot.mask) if marked else shot.frame()
    whole = found(replace(frame, pose=POSE))
    near = found(replace(frame, pose=POSE), workspace=[0, -1, 0.02, 0.81, 1, 1])
    assert owners(shot, near) == [1, 2]
    assert {each.count for each in near.objects} <= {
        each.count + n for each in whole.objects for n in range(-40, 40)
    }
    assert owners(shot, found(frame, workspace=[0, -1, 0, 1, 1, 2])) == [2]
    assert not found(frame, workspace=[7, 7, 7, 8, 8, 8]).objects


def test_the_workspace_chooses_the_support():
    shot = photograph([block(0.7, 0, CAN), block(3, 0, (0.2, 0.2, 0.2), -0.7)], [TABLE - [0.25, 0, 0], FLOOR])
    assert owners(shot, found(shot.frame(pose=POSE))) == [1]
    assert owners(shot, found(shot.frame(pose=POSE), workspace=[1.8, -1, -1, 4, 1, 0])) == [2]


def test_a_whole_scene_with_no_ids_gets_a_warning(shot):
    xyz = shot.frame().clouds[0].xyz
    for cloud in (Cloud(xyz), Cloud(xyz.reshape(shot.colour.shape))):
        assert "Set segment to true" in found(Frame([cloud], frame_id=CAMERA, pose=POSE)).warning
        assert "Set segment to true" in found(Frame([cloud], frame_id=CAMERA)).warning
    for name in ("table", "chair", "sofa", "bookshelf", "lamp", "bowl"):
        assert not found(Frame([Cloud(shape(name, count=20_000))], pose=Pose())).warning, name


@pytest.mark.parametrize("name", ["bowl", "bottle", "vase"])
def test_round_things_lie_along_the_fixed_frames_x(name):
    boxes = [lone_object(Cloud(shape(name, seed, yaw=seed)), Settings()).box for seed in range(6)]
    assert min(box.rotation[0, 0] for box in boxes) > np.cos(np.radians(5))


@pytest.mark.parametrize("name", ["mug", "table", "chair"])
@pytest.mark.parametrize("yaw", [0, 0.7, np.pi / 2, 2.6])
def test_a_still_objects_yaw_is_steady(name, yaw):
    assert yaw_spread([lone_object(Cloud(shape(name, n, yaw=yaw)), Settings()).box for n in range(6)]) < 8


@pytest.mark.parametrize("name", ["mug", "table"])
def test_a_followed_objects_box_turns_with_it_and_never_flips(name):
    yaws = np.radians(np.arange(0, 370, 5))
    seen = [
        lone_object(Cloud(shape(name, n, yaw=yaw, at=(1, 2, 0))), Settings()) for n, yaw in enumerate(yaws)
    ]
    followed = list(accumulate(seen, lambda earlier, new: steadied(new, earlier)))
    for earlier, new in pairwise(followed):
        assert yaw_spread([earlier.box, new.box]) < (10 if name == "table" else 90)
        assert (np.abs((new.points - new.box.centre) @ new.box.rotation) < 0.53 * new.box.size).mean() > 0.995


@given(st.floats(0, 7), st.sampled_from(["table", "mug", "bowl"]))
def test_a_steady_box_holds_its_points_and_is_nearly_the_tightest(yaw, name):
    xyz = shape(name, yaw=yaw).astype("f4")
    tightest = upright_box(xyz)
    box = steady_box(xyz, tightest)
    assert (np.abs((xyz - box.centre) @ box.rotation) <= box.size / 2 + 1e-5).all()
    assert box.size[0] > 0.74 * box.size[1] and np.linalg.det(box.rotation) > 0.999
    assert box.size.prod() < (1.06 if name == "table" else 1.4) * tightest.size.prod()


def test_walls_and_their_scraps_are_not_furniture():
    rng = np.random.default_rng(0)
    floor = rng.uniform([0, 0, 0], [5, 4, 0.01], (20_000, 3))
    walls = [rng.uniform([0, 0, 0], far, (9000, 3)) for far in ([5, 0.01, 2.4], [0.01, 4, 2.4])]
    picture = rng.uniform([1, 0.09, 1.3], [1.6, 0.1, 1.8], (500, 3))
    chair = shape("chair", count=4000)
    against_wall = chair + np.array([3, 0.02 - chair[:, 1].min(), 0])
    xyz = np.concatenate([floor, *walls, picture, against_wall, shape("table", count=6000, at=(2, 2.5, 0))])
    scene = found(Frame([Cloud(xyz)], pose=Pose()), segment=True, segment_preset="room")
    assert np.allclose(sorted(each.box.centre[0] for each in scene.objects), [2, 3], atol=0.1)
    assert all(abs(each.box.corners[:, 2].min()) < 0.01 for each in scene.objects)


@pytest.mark.full
@pytest.mark.parametrize("variant", ["as recorded", "mirrored", "rolled by 25 degrees", "320 x 240"])
def test_real_tables_with_no_transform(shared, variant):
    tally = sum((tally_raw(VARIANTS[variant](shot)) for shot in shots.washington(shared / "data")), Counter())
    assert (tally["gravity"], tally["once"]) == (7, 29) and tally["extras"] <= 2


@pytest.mark.full
def test_real_rooms_give_few_scraps(shared):
    rooms = sorted((shared / "data/rooms").glob("*.npz"))
    tally = sum((tally_room(path, lambda scene: [True] * len(scene.objects)) for path in rooms), Counter())
    assert tally["nothing"] < 0.15 * tally["named"] and tally["found"] >= 60
