"""Image messages as arrays, and the images of one moment as a frame."""

import struct
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from rgbd import (
    BALLS,
    GREEN,
    GRID,
    RADIUS,
    RED,
    K,
    boxes,
    compressed,
    file_of,
    image,
    info,
    read,
    tree_of,
    view,
)

from uniadapter_ros.errors import CloudError
from uniadapter_ros.inputs.camera import Camera
from uniadapter_ros.inputs.images import colour_of, depth_of, mask_of
from uniadapter_ros.inputs.topics import Role, calibration_of, is_rectified
from uniadapter_ros.objects.split import split
from uniadapter_ros.settings import Settings

SETTINGS = Settings()
DEPTH, COLOUR, MASK = view()
MILLIMETRES = np.rint(1000 * DEPTH).astype(np.uint16)
OPAQUE = np.dstack([COLOUR, np.full(GRID, 255, np.uint8)])
WIDE_K = np.array([[330.0, 0, 190], [0, 330, 110], [0, 0, 1]])
WIDE_GRID = (216, 384)
BESIDE = (0.08, 0.01, 0.0)


def rvl(pixels):
    numbers, last = [], 0
    flat = pixels.ravel().tolist()
    while flat:
        blanks = next((n for n, value in enumerate(flat) if value), len(flat))
        run = flat[blanks : [*flat, 0].index(0, blanks)]
        steps = np.diff([last, *run]).tolist()
        numbers += [blanks, len(run), *(2 * step if step >= 0 else -2 * step - 1 for step in steps)]
        flat, last = flat[blanks + len(run) :], [last, *run][-1]
    digits = ""
    for number in numbers:
        low_first = [int(digit) for digit in reversed(f"{number:o}")]
        digits += "".join(f"{digit + 8:x}" for digit in low_first[:-1]) + str(low_first[-1])
    words = [int(digits[n : n + 8].ljust(8, "0"), 16) for n in range(0, len(digits), 8)]
    return bytes(12) + struct.pack(f"<{2 + len(words)}I", *pixels.shape[::-1], *words)


@pytest.mark.parametrize("big", [False, True])
@pytest.mark.parametrize("padding", [0, 3])
@pytest.mark.parametrize(
    ("decode", "pixels", "encoding", "expected"),
    [
        (depth_of, MILLIMETRES, "16UC1", MILLIMETRES),
        (depth_of, MILLIMETRES, "mono16", MILLIMETRES),
        (depth_of, DEPTH, "32FC1", DEPTH),
        (colour_of, COLOUR, "rgb8", COLOUR),
        (colour_of, COLOUR[..., ::-1], "bgr8", COLOUR),
        (colour_of, COLOUR[..., ::-1], "8UC3", COLOUR),
        (colour_of, OPAQUE, "rgba8", COLOUR),
        (colour_of, OPAQUE[..., [2, 1, 0, 3]], "bgra8", COLOUR),
        (colour_of, COLOUR.astype("u2") * 257, "rgb16", COLOUR),
        (colour_of, COLOUR[..., 0], "mono8", COLOUR[..., [0, 0, 0]]),
        (mask_of, MASK, "mono8", MASK),
        (mask_of, MASK.astype("u2") * 300, "16UC1", MASK.astype(int) * 300),
        (mask_of, MASK.astype("i4") - 1, "32SC1", MASK.astype(int) - 1),
        (mask_of, np.dstack([MASK] * 3), "bgr8", MASK),
        (mask_of, np.dstack([0 * MASK, MASK, MASK]), "rgb8", MASK.astype(int) * 257),
    ],
)
def test_every_layout_gives_the_same_pixels(decode, pixels, encoding, expected, padding, big):
    message = image(pixels, encoding, padding=padding, big=big)
    before = message.data.copy()
    result = decode(message, SETTINGS)
    assert np.array_equal(result, expected) and result.dtype.isnative and np.array_equal(message.data, before)


def test_the_usual_images_are_not_copied():
    for decode, message in (depth_of, image(DEPTH, "32FC1")), (colour_of, image(COLOUR, "bgr8", padding=4)):
        assert np.shares_memory(decode(message, SETTINGS), message.data)


@pytest.mark.parametrize(
    ("encoding", "rows"),
    [  # BT.601 has red at Y 81, U 90, V 240
        ("yuv422", [[[90, 81], [240, 81]]] * 2),
        ("yuv422_yuy2", [[[81, 90], [81, 240]]] * 2),
        ("nv12", [[81, 81], [81, 81], [90, 240]]),
        ("nv21", [[81, 81], [81, 81], [240, 90]]),
        ("bayer_rggb8", [[255, 0], [0, 0]]),
        ("bayer_gbrg8", [[0, 0], [255, 0]]),
    ],
)
def test_red_is_red_in_a_sensors_own_encoding(encoding, rows):
    rgb = colour_of(replace(image(np.array(rows, np.uint8), encoding), height=2), SETTINGS)
    assert rgb.shape == (2, 2, 3) and np.abs(rgb - np.array([255, 0, 0])).max() <= 2


def test_compressed_images():
    def colour(pixels, kind, form):
        return colour_of(compressed(file_of(pixels, kind), form), SETTINGS)

    assert np.array_equal(colour(COLOUR, "PNG", "bgra8; png compressed bgr8"), COLOUR)
    assert np.array_equal(colour(COLOUR[..., ::-1], "PNG", "rgb8; png compressed rgb8"), COLOUR)
    for form in ("rgb8; jpeg compressed bgr8", "jpeg", ""):
        assert np.abs(colour(COLOUR, "JPEG", form) - COLOUR.astype(int)).mean() < 3
    palette = Image.fromarray(MASK)
    palette.putpalette([9, 9, 9, 255, 0, 0, 0, 255, 0])
    for mask in MASK, MASK.astype(np.uint16), palette:
        assert np.array_equal(mask_of(compressed(file_of(mask), "png"), SETTINGS), MASK)


def test_compressed_depth():
    png = file_of(MILLIMETRES)
    for data, form in [
        (bytes(12) + png, "16UC1; compressedDepth png"),
        (bytes(12) + png, "16UC1; compressedDepth"),
        (bytes(12) + png, "16UC1"),
        (png, "16UC1; png compressed "),
    ]:
        assert np.array_equal(depth_of(compressed(data, form), SETTINGS), MILLIMETRES)
    scale, offset = 100 * 101, 1 - 100 * 101 / 10  # image_transport's defaults
    inverse = (scale / DEPTH + offset).astype(np.uint16)
    inverse[0] = 0
    data = struct.pack("<iff", 0, scale, offset) + file_of(inverse)
    metres = depth_of(compressed(data, "32FC1; compressedDepth png"), SETTINGS)
    assert not metres[0].any() and np.abs(metres - DEPTH)[1:].max() < 0.001


@given(arrays(np.uint16, (5, 7), elements=st.just(0) | st.integers(0, 65535)), st.integers(1, 40))
def test_rvl_depth_is_read_whole_or_refused(pixels, cut):
    data = rvl(pixels)
    assert np.array_equal(depth_of(compressed(data, "16UC1; compressedDepth rvl"), SETTINGS), pixels)
    with pytest.raises(CloudError):
        depth_of(compressed(data[:-cut], "16UC1; compressedDepth rvl"), SETTINGS)


@pytest.mark.parametrize(
    ("decode", "message", "cause"),
    [
        (depth_of, image(COLOUR, "rgb8"), "depth image is rgb8, not 16UC1"),
        (
            depth_of,
            replace(image(DEPTH, "32FC1"), height=121),
            "76,800 bytes with step 640 are not 160 x 121",
        ),
        (depth_of, replace(image(DEPTH, "32FC1"), width=0), "no pixels"),
        (depth_of, replace(image(DEPTH, "32FC1"), width=10**6), "max_points"),
        (depth_of, compressed(b"", "16UC1; jpeg compressed mono8"), "compressedDepth"),
        (colour_of, image(COLOUR, "hsv"), "colour image cannot be read: its encoding 'hsv'"),
        (colour_of, compressed(b"\0\0\0\1 video", "h264"), "not JPEG, PNG or TIFF"),
        (colour_of, compressed(file_of(COLOUR)[:200], "png"), "truncated"),
        (mask_of, compressed(file_of(MASK, "JPEG"), "jpeg"), "JPEG has changed its values"),
    ],
)
def test_a_bad_image_is_refused_with_the_cause(decode, message, cause):
    with pytest.raises(CloudError, match=cause):
        decode(message, SETTINGS)


def test_topic_names():
    for name in ("/c/image_raw", "/c/image_raw/compressed", "/c/image/compressedDepth"):
        assert calibration_of(name) == "/c/camera_info" and not is_rectified(name)
    assert all(map(is_rectified, ["/d/image_rect_raw", "/rgb/color/rect/image"]))
    assert not is_rectified("/direct/corrected")


def check_balls(frame, at=(0, 0, 0), ids=("1", "2"), share=0.93):
    """The points of each region lie on its ball, all over its front, and have its colour."""
    (cloud,) = frame.clouds
    cloud = cloud.measured()
    groups = split(cloud, SETTINGS)
    assert tuple(id for id, _ in groups) == ids
    for (_, rows), centre, colour in zip(groups, BALLS - at, (RED, GREEN), strict=True):
        on_ball = rows[np.abs(np.linalg.norm(cloud.xyz[rows] - centre, axis=1) - RADIUS) < 0.006]
        assert len(on_ball) > share * len(rows) and np.ptp(cloud.xyz[on_ball, :2], 0).min() > 1.6 * RADIUS
        assert cloud.rgb is None or (cloud.rgb[on_ball] == colour).all(1).mean() > 0.9


def test_a_mask_and_colour_at_other_resolutions_need_no_calibration_of_their_own():
    def doubled(pixels):
        return pixels.repeat(2, 0).repeat(2, 1)

    images = {"depth": image(MILLIMETRES, "16UC1", 5), "colour": image(doubled(COLOUR), "rgb8")}
    frame = read(**images, depth_info=info(), mask=image(doubled(MASK), "mono8", 6, ""))
    assert (frame.stamp, frame.frame_id) == (5, "optical")
    check_balls(frame, share=0.999)
    check_balls(read(**images, depth_info=info(), boxes=boxes(doubled(MASK))), share=0.6)
    repeated = boxes(doubled(MASK), ids=["ball", "ball"])
    check_balls(read(**images, depth_info=info(), boxes=repeated), ids=(None, None), share=0.6)
    assert read(**images, depth_info=info()).clouds[0].raw
    del images["colour"]
    with pytest.raises(CloudError, match="outside the 160 x 120 image: set colour_topic"):
        read(**images, depth_info=info(), boxes=boxes(doubled(MASK)))
    with pytest.raises(CloudError, match="neither that nor its CameraInfo"):
        read(topics={Role.COLOUR: "/colour/image"}, **images, depth_info=info(), boxes=boxes(MASK))


def test_a_rectified_image_goes_by_p_and_a_raw_one_by_k():
    other = np.column_stack([WIDE_K, np.zeros(3)])
    images = {"depth": image(DEPTH, "32FC1"), "mask": image(MASK, "mono8")}
    check_balls(read(**images, depth_info=info(p=other)))
    rectified = info(k=WIDE_K, d=[0.3, 0, 0, 0, 0], p=np.column_stack([K, np.zeros(3)]))
    topics = {Role.DEPTH: "/depth/image_rect"}
    check_balls(read(topics=topics, **images, depth_info=rectified))
    second_of_a_pair = info(p=np.column_stack([K, [-150 * 0.1, 0, 0]]))
    check_balls(read(topics=topics, **images, depth_info=second_of_a_pair), at=(-0.1, 0, 0))


def test_binning_a_region_of_interest_and_a_scaled_image():
    full = np.array([[300, 0, 159.5 + 40], [0, 300, 119.5 + 20], [0, 0, 1]])
    images = {"depth": image(DEPTH, "32FC1"), "mask": image(MASK, "mono8")}
    check_balls(read(**images, depth_info=info(k=full, grid=(300, 500), binning=2, roi=(40, 20, 240, 320))))
    full[:2, 2] -= 40, 20
    check_balls(read(**images, depth_info=info(k=full, grid=(240, 320))))
    assert np.allclose(Camera.of(info(k=full, grid=(240, 320), binning=2), False).intrinsics, K)


def inverse(distort):
    def straighten(x, y):
        guess = np.array([x, y])
        for _ in range(50):
            guess += np.array([x, y]) - distort(*guess)
        return guess

    return straighten


def brown(x, y, below=0.0):
    r2 = x * x + y * y
    gain = (1 - 0.25 * r2 + 0.1 * r2**2) / (1 + below * r2)
    tangential = 0.02 * x * y - 0.02 * (r2 + 2 * x * x), 0.01 * (r2 + 2 * y * y) - 0.04 * x * y
    return np.array([x * gain, y * gain]) + tangential


def fisheye(x, y):
    angle = np.arctan(np.hypot(x, y))
    return np.array([x, y]) * angle * (1 - 0.05 * angle**2) / np.hypot(x, y)


@pytest.mark.parametrize(
    ("model", "d", "distort"),
    [
        ("plumb_bob", [-0.25, 0.1, 0.01, -0.02, 0], brown),
        ("rational_polynomial", [-0.25, 0.1, 0.01, -0.02, 0, 0.1, 0, 0], lambda x, y: brown(x, y, 0.1)),
        ("equidistant", [-0.05, 0, 0, 0], fisheye),
    ],
)
def test_a_lens_is_undone(model, d, distort):
    depth, colour, mask = view(straighten=inverse(distort))
    images = {"depth": image(depth, "32FC1"), "colour": image(colour, "rgb8")}
    calibration = info(d=d, model=model)
    check_balls(read(**images, depth_info=calibration, mask=image(mask, "mono8")), share=0.99)
    check_balls(read(**images, depth_info=calibration, boxes=boxes(mask)), share=0.6)
    with pytest.raises(AssertionError):
        check_balls(read(**images, depth_info=info(), mask=image(mask, "mono8")), share=0.99)


def unregistered():
    _, colour, mask = view(WIDE_K, WIDE_GRID, BESIDE)
    images = {"depth": image(MILLIMETRES, "16UC1"), "colour": image(colour, "rgb8", 1, "rgb")}
    return images | {"depth_info": info(), "colour_info": info(1, "rgb", k=WIDE_K, grid=WIDE_GRID)}, mask


def test_unregistered_depth_is_projected_through_tf():
    images, mask = unregistered()
    tree = tree_of(rgb=BESIDE)
    frame = read(tree, **images, mask=image(mask, "mono8", 1, "rgb"))
    assert frame.frame_id == "rgb"
    check_balls(frame, BESIDE, share=0.9)
    check_balls(read(tree, **images, boxes=boxes(mask, 1, "rgb")), BESIDE, share=0.6)
    on_the_depth = read(tree, **images, mask=image(MASK, "mono8"))
    assert on_the_depth.frame_id == "optical"
    check_balls(on_the_depth)
    del images["colour"]
    check_balls(read(tree, **images, boxes=boxes(mask, 1, "rgb")), BESIDE, share=0.6)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({}, "'optical', is not registered to the colour camera, in 'rgb', and no transform"),
        (
            {"colour_info": None},
            "not registered to /colour/image, in 'rgb', and no CameraInfo .* /colour/camera_info",
        ),
        ({"mask": image(MASK, "mono8", 1, "third")}, "are in 'third'"),
        ({"depth_info": info(k=np.zeros((3, 3)))}, "/depth/camera_info cannot be used.* not calibrated"),
        ({"depth_info": info(grid=(90, 160))}, "describes 160 x 90 pixels, and an image of 160 x 120"),
        ({"depth_info": info(d=[1], model="omni")}, "'omni' with 1 coefficients"),
    ],
)
def test_what_cannot_be_projected_is_refused_with_the_cause(changes, cause):
    messages = unregistered()[0] | changes
    with pytest.raises(CloudError, match=cause):
        read(**{role: message for role, message in messages.items() if message})
