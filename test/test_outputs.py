"""What the node keeps and draws of its answers, without a node."""

import tracemalloc

import numpy as np
import pytest
from support import shape

from uniadapter_ros import Cloud, Frame, Pose, UniAdapterError
from uniadapter_ros.ros import recent


def test_the_markers_of_one_camera_leave_those_of_another_alone(make):
    pytest.importorskip("rclpy")
    from std_msgs.msg import Header

    from uniadapter_ros.ros import messages
    from uniadapter_ros.ros.markers import Overlay

    predictions = make().classify([shape("chair"), shape("table")])
    overlay = Overlay()
    shown = {}

    def draw(camera, count):
        header = Header(frame_id=camera)
        detections = messages.detections(header, predictions[:count]).detections
        for marker in overlay.draw(header, predictions[:count], detections, False, camera=camera).markers:
            shown[marker.ns, marker.id] = marker
        boxes = [each for each in shown.values() if each.ns == "boxes" and each.action == each.ADD]
        return sorted(each.header.frame_id for each in boxes)

    assert draw("left", 2) == ["left", "left"]
    assert draw("right", 1) == ["left", "left", "right"]
    assert draw("left", 1) == ["left", "right"]
    assert draw("right", 0) == ["left"]


def wall():
    """A camera's frame, in which a sparse object spans much of the picture."""
    rng = np.random.default_rng(0)
    mask = np.zeros((480, 640), int)
    mask[90:390, 170:470] = 1
    depth = np.full(mask.shape, np.nan, np.float32)
    depth[::12, ::12] = 1
    intrinsics = np.array([[500, 0, 320], [0, 500, 240], [0, 0, 1]])
    return Frame.from_images(depth, intrinsics, rng.integers(1, 255, (480, 640, 3), np.uint8), mask)


def test_no_photo_is_cropped_for_an_encoder_that_reads_none(make):
    (prediction,) = make().observe(wall())
    assert prediction.observation.snapshot.cloud is not None


def test_pictures_count_towards_the_budget_of_recent_detections(make, monkeypatch):
    budget = 2 << 20
    monkeypatch.setattr(recent, "_BUDGET", budget)
    classifier, kept, frame = make(tracking=False), recent.Recent(), wall()
    classifier.observe(frame)
    tracemalloc.start()
    try:
        for _ in range(12):
            kept.add(frame, classifier.observe(frame))
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < 2 * budget


def test_detections_of_two_cameras_are_told_apart_as_they_were_published(make):
    classifier, kept, published = make(tracking=False), recent.Recent(), []
    for camera, name, x in ("left", "chair", 10), ("right", "table", -10):
        frame = Frame([Cloud(shape(name))], 1, camera)
        into = Pose(translation=[x, 0, 0], frame="base_link")
        (prediction,) = classifier.observe(frame)
        kept.add(frame, [prediction], into)
        published.append((prediction, into.apply(prediction.box.centre)))
    for prediction, centre in published:
        assert kept.find(1, "0", "base_link", centre) is prediction.specimen
    with pytest.raises(UniAdapterError, match="several detections"):
        kept.find(0, "0", "base_link")
