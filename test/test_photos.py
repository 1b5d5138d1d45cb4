"""Photographs cut from organised colour clouds, and the side that a rendering shows."""

import numpy as np
import pytest
import rgbd
from rgbd import image, info, read, tree_of
from support import message, shape

from uniadapter_ros import Classifier, Cloud, Frame, Pose, with_photo
from uniadapter_ros.encoders.cameras import cameras
from uniadapter_ros.geometry.sampling import to_unit_sphere
from uniadapter_ros.geometry.visibility import direction, one_sided
from uniadapter_ros.inputs.camera import Camera
from uniadapter_ros.inputs.decode import decode
from uniadapter_ros.inputs.photos import pixels_of
from uniadapter_ros.inputs.recording import cloud_message
from uniadapter_ros.objects.scene import find_objects
from uniadapter_ros.settings import Settings

RED, BLUE, GREY = (200, 0, 0), (0, 0, 200), (90, 90, 90)
LEVEL = np.array([[0, 0, 1], [-1, 0, 0], [0, -1, 0]], float)  # an optical frame that looks along +x


def seen(turns=0, left=60):
    """A card, red above and blue below, before a wall; through a camera that is rolled by quarter turns."""
    rgb, ids = np.full((120, 160, 3), GREY, np.uint8), np.full((120, 160), -1)
    rgb[30:60, left : left + 40], rgb[60:90, left : left + 40], ids[30:90, left : left + 40] = RED, BLUE, 7
    rgb, ids = np.rot90(rgb, turns), np.rot90(ids, turns)
    rows, columns = np.indices(ids.shape) - np.array(ids.shape)[:, None, None] / 2
    xyz = np.stack([columns / 200, rows / 200, np.ones(ids.shape)], -1) * np.where(ids < 0, 2, 1)[..., None]
    xyz[:10] = np.nan
    roll = np.linalg.matrix_power([[0, -1, 0], [1, 0, 0], [0, 0, 1]], turns)
    return Cloud(xyz.astype("f4"), rgb, ids), Pose(LEVEL @ roll)


def photo(cloud, pose):
    (observation,) = find_objects(Frame([cloud], pose=pose), Settings()).objects
    return observation.photo


@pytest.mark.parametrize("turns", range(4))
def test_the_photo_is_upright_square_and_keeps_its_background(turns):
    picture = photo(*seen(turns))
    side = len(picture)
    assert picture.shape == (side, side, 3) and 66 <= side <= 74
    middle = side // 2
    spots = picture[side // 4, middle], picture[3 * side // 4, middle], picture[middle, 2]
    assert list(map(tuple, spots)) == [RED, BLUE, GREY]


def test_an_object_at_the_edge_and_a_message_give_photos_too():
    cloud, pose = seen(left=0)
    assert photo(cloud, pose).shape[0] == photo(cloud, pose).shape[1]
    packed = cloud.rgb.astype("u4") @ np.array([1 << 16, 1 << 8, 1], "u4")
    columns = dict(zip("xyz", cloud.xyz.T, strict=True)) | {"rgb": packed, "cluster": cloud.ids.astype("i4")}
    assert np.array_equal(photo(decode(message(columns, height=120), Settings()), pose), photo(cloud, pose))
    assert photo(decode(message(columns), Settings()), pose) is None


def test_what_is_no_picture_gives_no_photo():
    cloud, pose = seen()

    def folded(grid, order=slice(None), rgb=cloud.rgb):
        return Cloud(*(each[order].reshape(*grid, *each.shape[1:]) for each in (cloud.xyz, rgb, cloud.ids)))

    assert photo(folded((120, 160)), pose) is not None
    assert photo(folded((120, 160), np.random.default_rng(0).permutation(len(cloud))), pose) is None
    assert photo(folded((16, 1200)), pose) is None
    assert photo(folded((120, 160), rgb=0 * cloud.rgb), pose) is None


def test_the_image_model_sees_the_photo(tiny_models):
    classifier = Classifier("builtin+clip-views", checkpoint=tiny_models["clip"], reject_unknown=False)
    cloud, pose = seen()
    flat = Cloud(cloud.xyz, cloud.rgb, cloud.ids)
    observations = [classifier.find(Frame([each], pose=pose)).objects[0] for each in (cloud, flat)]
    (lead, pictured), (_, rendered) = classifier.embed(observations)
    assert lead.photo is None and rendered.photo is None and pictured.photo.shape == pictured.vector.shape
    channel = classifier.recognizer.slow[0]
    assert not np.allclose(channel.score(pictured), channel.score(rendered))


@pytest.mark.parametrize("azimuth", [0.3, 2.0, 4.4])
def test_a_single_view_with_no_viewpoint_is_shown_from_its_front(azimuth):
    whole, side = to_unit_sphere(shape("sofa", count=6000)), direction(azimuth, 0.6)
    (guess,) = cameras(one_sided(whole, side, 0.04), None, 4)
    assert guess @ side > 0.85
    assert len(cameras(whole, None, 4)) == 4


LIDAR = np.array([0.0, -0.3, 0.1])  # in the frame `optical`


def sweep():
    """Points on the camera's balls, then on one that is behind it and one beside it, in the LiDAR's frame."""
    rng = np.random.default_rng(0)
    centres = np.array([*rgbd.BALLS, [0.3, -0.15, -1], [3, 0, 1]]).repeat(300, 0)
    fronts = rng.normal(size=centres.shape)
    fronts[:, 2] = -np.abs(fronts[:, 2])
    xyz = centres + rgbd.RADIUS * fronts / np.linalg.norm(fronts, axis=1, keepdims=True)
    return Cloud(xyz - LIDAR, None, np.arange(4).repeat(300))


def middles(frame):
    """The colour in the middle of each object's photo."""
    photos = [each.photo for each in find_objects(frame, Settings()).objects]
    return [None if each is None else tuple(each[len(each) // 2, len(each) // 2]) for each in photos]


def test_an_unorganised_cloud_takes_its_photos_from_a_separate_camera():
    colour = rgbd.view()[1]
    expected = [rgbd.RED, rgbd.GREEN, None, None]
    cloud = with_photo(sweep(), colour, rgbd.K, Pose(translation=LIDAR))
    assert middles(Frame([cloud])) == expected

    messages = {"cloud": cloud_message(sweep(), 10**9, "lidar"), "colour": image(colour, "rgb8")}
    assert middles(read(tree_of(lidar=LIDAR), **messages, colour_info=info())) == expected
    for calibration, cause in ({"colour_info": info()}, "no transform"), ({}, "/colour/camera_info"):
        frame = read(**messages, **calibration)
        assert middles(frame) == [None] * 4 and cause in frame.warning


def test_the_vehicles_motion_between_sweep_and_photo_is_allowed_for():
    tree = tree_of(lidar=LIDAR)
    later = 10**9 + 4 * 10**7
    for stamp, x in (10**9, 0), (later, 0.2):
        tree.add_plain([(stamp, "odom", "optical", (x, 0, 0, 0, 0, 0, 1))], False)
    colour = image(rgbd.view(at=(0.2, 0, 0))[1], "rgb8", later)
    frame = read(tree, cloud=cloud_message(sweep(), 10**9, "lidar"), colour=colour, colour_info=info())
    (cloud,) = frame.clouds
    assert (cloud.picture.reshape(-1, 3)[cloud.pixels[300:600]] == rgbd.GREEN).all(1).mean() > 0.7


def test_hidden_points_and_those_that_a_lens_would_fold_back_have_no_pixel():
    camera = Camera.of(info(d=[-0.3, 0, 0, 0, 0]), rectified=False)
    xyz = np.array([[0, 0, 1], [0, 0, 1.05], [0, 0, 3], [1.8, 0, 1], [0, 0, 0], [np.nan, 0, 1]])
    assert (pixels_of(xyz, camera, Pose()) >= 0).tolist() == [True, True, False, False, False, False]
