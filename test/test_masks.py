"""Frames from images, and what is kept of masks and 2D boxes."""

import gc
import weakref

import numpy as np
import pytest
from depth_scenes import CAMERA, INTRINSICS, POSE, TABLE, block, mug, photograph
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation
from support import shape

from benchmarks import shots
from benchmarks.scenes import agrees, leaky_frames
from uniadapter_ros import Cloud, Frame, Pose
from uniadapter_ros.errors import CloudError
from uniadapter_ros.geometry.pinhole import pinhole_of
from uniadapter_ros.inputs.decode import decode
from uniadapter_ros.inputs.files import read_cloud
from uniadapter_ros.inputs.recording import cloud_message
from uniadapter_ros.objects.leaks import _within
from uniadapter_ros.objects.photo import photo_of
from uniadapter_ros.objects.scene import find_objects
from uniadapter_ros.settings import Settings


@pytest.fixture(scope="module")
def shot():
    return photograph(
        [block(0.7, 0.15, (0.06, 0.06, 0.12)), mug(0.8, -0.1)], [TABLE, block(1.3, 0, (0.02, 3, 2))]
    )


def found(frame, **settings):
    return find_objects(frame, Settings(**settings))


def summary(scene):
    return [(each.id, each.count) for each in scene.objects]


def test_every_form_of_depth_gives_the_same_points(shot):
    millimetres = np.rint(shot.depth * 1000).astype(np.uint16)
    millimetres[0, :4] = 0
    wanted = Frame.from_images(millimetres, INTRINSICS).clouds[0].measured().xyz
    metres = millimetres / 1000
    metres[0, :4] = np.nan, np.inf, -np.inf, -1
    saturated = np.where(millimetres, millimetres, 65535).astype(">u2")
    for depth in (metres, metres.astype("f4")[..., None], saturated, millimetres.astype("i4")):
        before = depth.copy()
        assert np.allclose(Frame.from_images(depth, INTRINSICS.ravel()).clouds[0].measured().xyz, wanted)
        assert np.array_equal(depth, before, equal_nan=True)


@given(st.floats(100, 900), st.floats(-5, 5), st.floats(-10, 20))
def test_points_project_back_to_their_pixels(focal, skew, centre):
    intrinsics = np.array([[focal, skew, centre], [0, 1.1 * focal, 3], [0, 0, 1]])
    xyz = Frame.from_images(np.full((6, 8), 2.0), intrinsics).clouds[0].xyz
    assert np.allclose((xyz @ intrinsics.T)[:, 1::-1] / 2, np.argwhere(np.ones((6, 8))), atol=1e-3)


def test_every_form_of_colour(shot):
    def picture(colour):
        return Frame.from_images(shot.depth, INTRINSICS, colour).clouds[0].picture

    rgb = shot.colour
    for colour in (np.dstack([rgb, rgb[..., 0]]), rgb / 255, rgb.astype("f4"), rgb.repeat(2, 0).repeat(2, 1)):
        assert np.array_equal(picture(colour), rgb)
    assert np.array_equal(picture(rgb[..., 0]), rgb[..., :1].repeat(3, 2))


def test_every_form_of_mask(shot):
    mask = shot.mask
    wanted = summary(found(shot.frame(mask=mask)))
    assert [id for id, _ in wanted] == ["1", "2"]
    white = np.where(mask, mask, 255).astype("u1")
    for same in (
        mask.astype("f4"),
        mask.repeat(3, 0).repeat(3, 1),
        np.dstack([mask] * 3),
        white,
        mask - (mask == 0),
    ):
        assert summary(found(shot.frame(mask=same))) == wanted
    stack = np.array([mask == 1, mask == 2])
    for same in (stack, stack[:, None], 0.9 * stack, list(stack)):
        assert summary(found(shot.frame(mask=same))) == [(None, count) for _, count in wanted]
    count = wanted[1][1]
    for same, id in ((mask == 2, "1"), (255 * (mask == 2), "255"), (10**12 * (mask == 2), str(10**12))):
        assert summary(found(shot.frame(mask=same))) == [(id, count)]
    assert summary(found(shot.frame(mask=mask), ignore_ids=[1], segment=True)) == wanted[1:]


def test_nothing_marked_is_no_objects_and_no_marks_is_a_raw_scene(shot):
    for empty in ({"mask": 0 * shot.mask}, {"mask": np.zeros((0, *shot.mask.shape))}, {"boxes": []}):
        assert not found(shot.frame(**empty)).objects
    assert len(found(shot.frame(), segment=False).objects) == 2


def test_marks_with_no_depth_are_objects_with_a_problem(shot):
    blind = 0 * shot.depth
    for marks in ({"mask": shot.mask}, {"boxes": [[5, 5, 50, 50], [-90, -90, -5, -5]]}):
        scene = found(Frame.from_images(blind, INTRINSICS, **marks))
        assert [each.problem for each in scene.objects] == ["no valid points"] * 2
    assert not found(Frame.from_images(blind, INTRINSICS)).objects


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"depth": np.ones((6, 8, 3))}, r"depth must have shape \[H, W\]"),
        ({"depth": np.ones((6, 8), "u1")}, "8-bit"),
        ({"depth": None}, "depth must be an array of numbers"),
        ({"depth": np.broadcast_to(1.0, (10**5, 10**5))}, "max_points"),
        ({"settings": Settings(max_points=40)}, "max_points"),
        ({"intrinsics": [500, 500, 4, 3]}, "3 x 3"),
        ({"intrinsics": np.zeros((3, 3))}, "calibrated"),
        ({"intrinsics": INTRINSICS.T}, "transposed"),
        ({"colour": np.ones((3, 6, 8))}, "colour must have shape"),
        ({"colour": np.ones((9, 16, 3))}, "colour is 16 x 9 and the depth 8 x 6"),
        ({"mask": np.ones((8, 8))}, "aspect ratio"),
        ({"mask": np.full((6, 8), 0.7)}, "whole numbers"),
        ({"mask": np.arange(144).reshape(6, 8, 3)}, "channels differ"),
        ({"mask": np.ones(5)}, "mask must have shape"),
        ({"mask": np.ones((6, 8)), "boxes": []}, "not both"),
        ({"boxes": [1, 2, 3, 4]}, r"\[N, 4\]"),
        ({"boxes": [[5, 1, 2, 4]]}, "x0 <= x1"),
        ({"boxes": [[0.1, 0.1, 0.5, 0.5]]}, "in pixels"),
        ({"boxes": [[1, 1, 3, 3]], "box_ids": ["a", "b"]}, "each of the 1 boxes"),
        ({"box_ids": ["a"]}, "needs boxes"),
    ],
)
def test_bad_images_are_refused_with_the_cause(given, cause):
    with pytest.raises(CloudError, match=cause):
        Frame.from_images(**{"depth": np.ones((6, 8)), "intrinsics": INTRINSICS} | given)


@given(st.integers(0, 9999), st.sampled_from(["tabletop", "room", "outdoor"]))
@pytest.mark.filterwarnings("error")
def test_odd_images_give_finite_boxes(seed, preset):
    rng = np.random.default_rng(seed)
    height, width = rng.choice([1, 2, 9, 40], 2)
    slope = 1 / np.linspace(0.5, 2, height)[:, None]
    depth = slope + rng.choice([0, 0.002, 0.5]) * rng.integers(-1, 2, (height, width))
    depth *= rng.choice([1e-20, 1, 1, 1, 1e3])
    depth[rng.random(depth.shape) < rng.choice([0, 0.5, 0.97])] = rng.choice([0, np.nan, np.inf])
    intrinsics = [[40, 0, width / 2], [0, 40, height / 2], [0, 0, 1]]
    mask = ndimage.minimum_filter(rng.integers(4, size=depth.shape), rng.integers(1, 3))
    boxes = np.sort(rng.uniform(-5, 45, (3, 2, 2)), 1).reshape(3, 4) + np.array([0, 0, 7, 7])
    frames = [
        Frame.from_images(depth, intrinsics, mask, **marks)
        for marks in ({}, {"mask": mask}, {"boxes": boxes})
    ]
    frames.append(Frame([Cloud(frames[0].clouds[0].xyz.reshape(height, width, 3), None, mask, "label")]))
    for frame in frames:
        for each in found(frame, segment_preset=preset).objects:
            assert each.problem or np.isfinite(each.box.corners).all()
            assert each.photo is None or each.photo.size


def test_too_many_marks_are_refused(shot):
    speckle = np.random.default_rng(0).integers(2000, size=shot.mask.shape)
    with pytest.raises(CloudError, match="max_objects"):
        found(shot.frame(mask=speckle))
    with pytest.raises(CloudError, match="together cover more pixels"):
        found(shot.frame(boxes=[[0, 0, 999, 999]] * 900))


def test_leaks_are_removed_and_the_handle_stays(shot):
    frames = leaky_frames(shot)
    for way in ("masks", "grown by 3", "as a labelled cloud", "2D boxes"):
        scene = found(frames[way])
        assert scene.support.normal @ shot.up > 0.9999
        for id, (cloud, rows) in enumerate(scene.members, 1):
            owners = shot.mask.take(cloud.cells_of(rows))
            assert np.mean(owners == id) > 0.98, way
            assert np.sum(owners == id) > 0.85 * np.sum(shot.mask == id), way
        assert np.allclose([each.box.size.max() for each in scene.objects], 0.12, atol=0.012), way


@pytest.mark.parametrize("colour", [True, False])
def test_a_labelled_message_is_cleaned_in_any_frame(shot, colour):
    turn = Rotation.from_euler("xyz", [1, 2, 3]).as_matrix()
    xyz = shot.frame().clouds[0].xyz @ turn.T + [5, -3, 2]
    xyz[shot.depth.ravel() == 0] = np.nan
    cloud = Cloud(xyz.reshape(shot.colour.shape), shot.colour, shot.grown(3), "label")
    message = cloud_message(cloud, 0, "base")
    if not colour:
        message.fields = [field for field in message.fields if field.name != "rgb"]
    scene = found(Frame([decode(message, Settings())], pose=Pose(POSE.rotation @ turn.T)))
    assert [each.id for each in scene.objects] == ["1", "2"]
    assert np.allclose([each.box.size.max() for each in scene.objects], 0.12, atol=0.012)


def test_a_folded_list_is_no_picture(shot):
    cloud = shot.frame().clouds[0]
    assert pinhole_of(cloud).focal == pytest.approx(INTRINSICS[0, 0], rel=0.01)
    shuffled = np.random.default_rng(0).permutation(cloud.xyz).reshape(shot.colour.shape)
    assert pinhole_of(Cloud(shuffled)) is None


def chair(x, y):
    legs = [block(x + i, y + j, (0.025, 0.025, 0.45), -0.7) for i in (-0.2, 0.2) for j in (-0.2, 0.2)]
    return np.concatenate(
        [*legs, block(x, y, (0.42, 0.42, 0.03), -0.25), block(x + 0.2, y, (0.03, 0.42, 0.4), -0.25)]
    )


@pytest.mark.parametrize(
    "thing",
    [
        block(0.7, 0, (0.2, 0.15, 0.001)),
        block(0.7, 0, (0.008, 0.15, 0.008)),
        np.r_[block(0.6, 0, (0.1, 0.02, 0.015)), block(0.72, 0, (0.14, 0.03, 0.001))],
        np.r_[block(0.8, 0, (0.2, 0.3, 0.002)), block(0.9, 0, (0.005, 0.3, 0.2))],
        chair(2, 0.9),
    ],
    ids=["card", "pen", "knife", "laptop", "chair"],
)
@pytest.mark.parametrize("growth", [0, 2])
def test_flat_thin_and_large_things_stay_whole(thing, growth):
    shot = photograph([thing], [TABLE, block(2, 0, (6, 6, 0.01), -0.71)])
    ((_, rows),) = found(shot.frame(mask=shot.grown(growth), pose=POSE)).members
    true = shot.frame().clouds[0].xyz[shot.mask.ravel() > 0]
    kept = shot.frame().clouds[0].xyz[rows]
    assert np.sum(shot.mask.take(rows)) > 0.7 * len(true)
    assert np.allclose(*(np.ptp(POSE.apply(xyz), axis=0) for xyz in (kept, true)), rtol=0.1, atol=0.03)


def test_overlapping_boxes_each_get_their_own_object():
    shot = photograph([block(0.9, 0, (0.06, 0.3, 0.3)), block(0.72, 0, (0.06, 0.06, 0.16))], [TABLE])
    scene = found(shot.frame(boxes=shot.boxes(4), box_ids=["cereal", "can"]))
    assert [each.id for each in scene.objects] == ["cereal", "can"]
    assert all(np.mean(shot.mask.take(rows) == id) > 0.98 for id, (_, rows) in enumerate(scene.members, 1))
    twice = found(shot.frame(boxes=[shot.boxes(2)[1], shot.boxes(5)[1]])).objects
    assert agrees(twice[0].box, twice[1].box)


@given(st.integers(0, 99), st.integers(1, 12), st.integers(1, 30))
def test_the_quick_filter_is_scipys(seed, radius, height):
    image = np.random.default_rng(seed).random((height, 17))
    wanted = ndimage.minimum_filter(image, 2 * radius + 1, mode="nearest")
    assert np.array_equal(_within(image, radius, np.minimum), wanted)


def test_a_photo_is_cut_late_and_keeps_no_frame_alive(shot):
    colour = shot.colour.copy()
    scene = found(Frame.from_images(shot.depth, INTRINSICS, colour, shot.mask, pose=POSE))
    wanted = [photo_of(cloud, rows, shot.up).copy() for cloud, rows in scene.members]
    objects = scene.objects
    colour[:] = 0
    alive = [weakref.ref(colour), weakref.ref(scene.members[0][0].xyz.base)]
    del scene, colour
    gc.collect()
    assert not any(each() is not None for each in alive)
    assert all(np.array_equal(each.photo, photo) for each, photo in zip(objects, wanted, strict=True))


def test_id_0_is_the_background_of_a_scene(shot):
    organised = Cloud(shot.frame().clouds[0].xyz.reshape(shot.colour.shape), None, shot.mask)
    listed = Cloud(organised.xyz, None, organised.ids)
    for cloud in (organised, listed):
        scene = found(Frame([cloud], frame_id=CAMERA))
        assert [each.id for each in scene.objects] == ["1", "2"]
        assert scene.support and not scene.warning
    assert not found(Frame([Cloud(organised.xyz.reshape(shot.colour.shape), None, 0 * shot.mask)])).objects


@pytest.mark.parametrize(
    ("name", "others"),
    [("chair", (2, 0, 0)), ("table", (0.2, 0, 0.74)), ("sofa", (0, 0, 0.45)), ("bookshelf", (0, 0, 0.05))],
)
def test_id_0_of_a_cloud_of_objects_is_an_object(name, others):
    xyz = [shape(name, count=6000), shape("mug", at=others), shape("bowl", at=np.add(others, [0, 0.2, 0]))]
    cloud = Cloud(np.concatenate(xyz), None, np.repeat(range(3), list(map(len, xyz))))
    assert [each.id for each in found(Frame([cloud], pose=Pose())).objects] == ["0", "1", "2"]


def test_a_doubtful_id_0_stays_with_a_warning():
    xyz = [shape("table", count=60_000), shape("mug", at=(0, 0, 0.74))]
    scene = found(
        Frame([Cloud(np.concatenate(xyz), None, np.repeat([0, 1], list(map(len, xyz))))], pose=Pose())
    )
    assert len(scene.objects) == 2 and "ignore_ids" in scene.warning


def test_one_label_on_two_objects_gives_two_and_its_leak_none(shot):
    cloud = Cloud(
        shot.frame().clouds[0].xyz.reshape(shot.colour.shape), None, 4 * (shot.grown(3) > 0), "label"
    )
    objects = found(Frame([cloud], pose=POSE)).objects
    assert [each.id for each in objects] == ["4", "4_1"]
    assert np.allclose([each.box.size.max() for each in objects], 0.12, atol=0.012)


def test_a_real_labelled_table_is_no_object(shared):
    cloud = read_cloud(shared / "data/sensor_files/mosd_test47_labelled.pcd", Settings())
    scene = found(Frame([cloud]))
    assert [each.id for each in scene.objects] == [str(id) for id in range(20, 71, 10)]
    for each in scene.objects:
        offsets = np.abs((cloud.xyz[cloud.ids == int(each.id)] - each.box.centre) @ each.box.rotation)
        assert np.mean((offsets < each.box.size / 2 + 0.003).all(1)) > 0.97


@pytest.mark.full
def test_real_masks_grown_by_three_pixels_keep_their_boxes(shared):
    kept = {"grown by 3": [], "as a labelled cloud": [], "2D boxes": []}
    for shot in (*shots.washington(shared / "data"), *shots.nocs(shared / "data")):
        frames = leaky_frames(shot)
        clean = found(frames["masks"]).objects
        for way, own in kept.items():
            own += [agrees(a.box, b.box) for a, b in zip(found(frames[way]).objects, clean, strict=True)]
    assert all(len(own) == 39 and np.mean(own) >= 0.9 for own in kept.values())
