"""A depth camera's topics, over real DDS."""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("rclpy")

from probe import LATCHED, labels
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rgbd import SECOND, boxes, compressed, file_of, image, info, real_frames, view
from support import command
from tf2_msgs.msg import TFMessage

from benchmarks.table_frames import NAMES, table_frames
from uniadapter_ros import Cloud, Frame
from uniadapter_ros.errors import SettingError
from uniadapter_ros.geometry.boxes import Box
from uniadapter_ros.inputs.bags import DETECTIONS, Bag, Record
from uniadapter_ros.inputs.decode import stamp_of
from uniadapter_ros.inputs.recording import cloud_message, serialized, transform_message, write_bag
from uniadapter_ros.inputs.topics import Role
from uniadapter_ros.ros.inputs import SensorInput, check_topics
from uniadapter_ros.ros.subscription import MESSAGE_TYPES
from uniadapter_ros.settings import Settings
from uniadapter_ros.support.tables import find_table, read_text

ROOT = Path(__file__).parents[1]
MS = 10**6
BEST_EFFORT = QoSProfile(depth=10, reliability=ReliabilityPolicy.BEST_EFFORT)
CLASSES = "bowl,can,camera,mug,laptop,bottle"


class Sender:
    """Publishes a bag's kind of messages, with a publisher for each topic."""

    def __init__(self, graph):
        self.graph, self.publishers = graph, {}

    def __call__(self, topic, message, qos=100):
        if topic not in self.publishers:
            self.publishers[topic] = self.graph.advertise(MESSAGE_TYPES[message.__msgtype__], topic, qos)
        self.publishers[topic].publish(serialized(message))


def listen(graph, calibrations=None, **settings):
    """The node's input, in this process, and the captures that it gives."""
    captures, settings = [], Settings(**settings)
    group = graph.node.default_callback_group
    sensor = SensorInput(
        graph.node, group, settings, captures.append, {} if calibrations is None else calibrations
    )
    timer = graph.node.create_timer(0.05, lambda: sensor.tick(settings))
    return sensor, captures, timer


@pytest.mark.full
def test_best_effort_boxes_and_a_calibration_that_is_sent_once(graph):
    depth, _, mask = view()
    send, calibrations = Sender(graph), {}
    for stamp in (SECOND, 2 * SECOND):  # the second time as after a new activation
        sensor, captures, timer = listen(graph, calibrations, depth_topic="d/image", boxes_topic="boxes")
        if not calibrations:
            send("/d/camera_info", info(0))
        while not captures:
            send("/d/image", image(depth, "32FC1", stamp), BEST_EFFORT)
            send("/boxes", boxes(mask, stamp), BEST_EFFORT)
            graph.pause(0.2)
            assert not sensor.silence().startswith("nothing publishes")
        assert len(captures[0].message(Role.BOXES).detections) == 2 and not sensor.reliable
        assert captures[0].points.stamp == stamp and captures[0].message(Role.DEPTH_INFO).width == 160
        timer.cancel()
        sensor.close()


@pytest.mark.full
def test_clouds_go_on_without_their_colour_and_the_cause_is_named(graph):
    sensor, captures, _ = listen(graph, colour_topic="c/image")
    send, colour = Sender(graph), view()[1]

    def answered(stamp):
        count = len(captures)
        send("/objects", cloud_message(Cloud(np.ones((1, 3))), stamp, "lidar"))
        graph.until(lambda: len(captures) > count)
        return captures[-1].records.keys()

    assert answered(SECOND) == {Role.CLOUD}
    graph.until(lambda: "nothing publishes on /c/image: check colour_topic" in sensor.silence())
    assert "/c/camera_info" in sensor.silence()
    send("/c/camera_info", info(), LATCHED)
    send("/c/image", image(colour, "rgb8", 2 * SECOND))
    graph.until(lambda: "/c/" not in sensor.silence())
    assert answered(2 * SECOND) == {Role.CLOUD, Role.COLOUR, Role.COLOUR_INFO}
    for n in range(10):
        send("/c/image", image(colour, "rgb8", (500 + n) * SECOND))
        assert Role.COLOUR not in answered((3 + n) * SECOND)
    assert "/objects find none on /c/image within stamp_tolerance" in sensor.silence()


def test_topics_that_cannot_work_are_refused(graph):
    for given, cause in [
        ({"mask_topic": "m"}, "mask_topic needs depth_topic"),
        ({"depth_topic": "d", "mask_topic": "m", "boxes_topic": "b"}, "not both"),
        ({"depth_topic": "my depth"}, "depth_topic: 'my depth' is not a valid"),
    ]:
        with pytest.raises(SettingError, match=cause):
            check_topics(graph.node, Settings(**given))


@pytest.mark.full
def test_real_frames_live_replayed_and_evaluated(graph, shared, make, tmp_path, capsys):
    frames = list(real_frames(shared))
    calibration = info(0, k=frames[0][3], grid=(480, 640))
    latched = graph.node.create_publisher(MESSAGE_TYPES[calibration.__msgtype__], "/d/camera_info", LATCHED)
    latched.publish(serialized(calibration))
    topics = {"depth_topic": "/d/image", "colour_topic": "/c/image", "mask_topic": "/mask"}
    graph.start(classes=CLASSES, **topics)
    graph.until(lambda: "nothing publishes on /mask: check mask_topic" in graph.log())
    message = graph.health()["message"]
    assert all(topic in message for topic in topics.values()) and "camera_info" not in message

    def messages(number, stamp, further=0):
        depth, colour, mask, *_ = frames[number]
        return {
            "/c/image": compressed(file_of(colour), "rgb8; png compressed bgr8", stamp + 4 * MS),
            "/d/image": image(np.where(depth, depth + further, depth), "16UC1", stamp, padding=6, big=True),
            "/mask": image(mask.repeat(2, 0).repeat(2, 1), "mono8", stamp + 4 * MS),
        }

    # Each mask comes a second late, after images of the other scene; then the stamps jump back.
    send, classifier, right = Sender(graph), make(classes=CLASSES), 0
    for number, stamp in (0, 50 * SECOND), (1, 10 * SECOND):
        for shown, step in (1 - number, -33 * MS), (number, 0), (1 - number, 33 * MS):
            for topic in ("/c/image", "/d/image"):
                send(topic, messages(shown, stamp + step)[topic])
        graph.pause(1)
        answer = graph.next("detections", partial(send, "/mask", messages(number, stamp)["/mask"]))
        assert (stamp_of(answer), answer.header.frame_id) == (stamp, "optical")
        depth, colour, mask, k, _, names = frames[number]
        expected = classifier.observe(Frame.from_images(depth, k, colour, mask, stamp, "optical"))
        assert labels(answer) == [each.label for each in expected] and len(expected) == len(names)
        places = [detection.bbox.center.position for detection in answer.detections]
        assert np.allclose([(p.x, p.y, p.z) for p in places], [each.box.centre for each in expected])
        right += sum(label == name for label, name in zip(labels(answer), names.values(), strict=True))
    assert right >= 4  # of ten, by shape alone and with no gravity

    send("/d/image", image(frames[0][1], "rgb8", 11 * SECOND))
    send("/mask", messages(0, 11 * SECOND)["/mask"])
    graph.until(lambda: "the depth image is rgb8" in graph.log())
    for publisher in (latched, *send.publishers.values()):
        graph.node.destroy_publisher(publisher)

    # A bag with other names, in which every third frame has a late mask, and one lacks its colour.
    records = [Record("/cam/depth/camera_info", SECOND, calibration)]
    names = {"/c/image": "/cam/rgb/image/compressed", "/d/image": "/cam/depth/image", "/mask": "/sam/mask"}
    for n in range(12):
        stamp = SECOND + n * 100 * MS
        records.append(Record("/tf", stamp, transform_message(frames[n // 6][4], stamp, "optical")))
        for topic, message in messages(n // 6, stamp, further=n).items():
            if n % 3 == 0 if topic == "/mask" else (topic, n) != ("/c/image", 9):
                records.append(Record(names[topic], stamp + SECOND * (topic == "/mask"), message))
    write_bag(tmp_path / "in", sorted(records, key=lambda record: record.time))
    replay = "replay", tmp_path / "in", "-o", tmp_path / "out", "--reset"
    player = graph.spawn(sys.executable, "-m", "uniadapter_ros.cli", *replay)
    graph.until(lambda: player.poll() is not None, 180)
    assert "4 sent, 4 answered" in graph.log()
    out = Bag(tmp_path / "out")
    arrays = [record.message for record in out.records([out.topic_of(DETECTIONS, None, "")])]
    live = [(each.id, each.results[0].hypothesis) for array in arrays for each in array.detections]
    command(capsys, "evaluate", tmp_path / "in", "-o", tmp_path, "--encoder=builtin", f"--classes={CLASSES}")
    columns = {name: [name] for name in ("track", "label", "confidence")}
    offline = [row for _, row in find_table(read_text(tmp_path / "predictions.csv"), columns, ["label"])]
    assert [(id, h.class_id) for id, h in live] == [(row["track"], row["label"]) for row in offline]
    assert [h.score for _, h in live] == pytest.approx(
        [float(row["confidence"]) for row in offline], abs=1e-3
    )
    assert len(live) == 20


@pytest.mark.full
def test_a_realsenses_file_names_real_table_scenes_without_masks(graph, shared):
    graph.start("--params-file", str(ROOT / "config/realsense.yaml"), classes=",".join(NAMES))
    send = Sender(graph)
    calibration = info(0, k=np.array([[570.3, 0, 320], [0, 570.3, 240], [0, 0, 1]]), grid=(480, 640))
    for stream in ("aligned_depth_to_color", "color"):
        send(f"/camera/camera/{stream}/camera_info", calibration)
    transforms = graph.advertise(TFMessage, "/tf", 1)
    rights = []
    for number, frame in enumerate(table_frames(shared / "data"), 1):
        stamp = 10 * number * SECOND
        transforms.publish(serialized(transform_message(frame.pose, stamp, "optical")))
        transforms.wait_for_all_acked()
        send("/camera/camera/color/image_raw", image(frame.cloud.picture, "rgb8", stamp))
        depth = image(frame.cloud.xyz[:, 2].reshape(480, 640), "32FC1", stamp)
        answer = graph.next(
            "detections", partial(send, "/camera/camera/aligned_depth_to_color/image_raw", depth)
        )
        found = [Box.from_message(detection.bbox) for detection in answer.detections]
        rights += frame.named_rightly(list(zip(labels(answer), found, strict=True)))
    assert len(rights) == 29 and sum(rights) >= 22
