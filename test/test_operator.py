"""The node's outputs for a gripper, its memory and an operator's commands, over DDS."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from geometry_msgs.msg import Point, PointStamped, PolygonStamped
from probe import LATCHED, labels, ros_cloud
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import Image, PointCloud2
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage
from views import Camera, Item, bracket
from vision_msgs.msg import Detection3DArray
from visualization_msgs.msg import Marker, MarkerArray

from benchmarks.table_frames import table_frames
from uniadapter_ros import Pose
from uniadapter_ros.inputs.recording import serialized, transform_message

pytestmark = pytest.mark.full

MUG = Item("mug", (1.5, 0.4, 0.7), (0.8, 0.1, 0.1))
CHAIR = Item("chair", (3.5, 1.5, 0))
PART = Item("part", (1.4, -0.3, 0.7), points=bracket())


def send_static(graph, links):
    message = TFMessage()
    for child, pose in links.items():
        message.transforms += deserialize_message(
            serialized(transform_message(pose, 0, child)), TFMessage
        ).transforms
    graph.advertise(TFMessage, "/tf_static", LATCHED).publish(message)
    graph.pause(0.5)


def listen(graph, kind, topic, qos=10):
    graph.node.create_subscription(kind, f"/uniadapter/{topic}", graph.heard[topic].append, qos)
    graph.until(lambda: graph.node.count_publishers(f"/uniadapter/{topic}"))
    graph.pause(0.5)
    return graph.heard[topic]


def run(graph, *words, meanwhile=lambda: None):
    """The command's exit code, and all that it printed."""
    command = [sys.executable, "-m", "uniadapter_ros.cli", *words]
    process = subprocess.Popen(
        command, env=graph.environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    while process.poll() is None:
        meanwhile()
        graph.pause(0.05)
    return process.returncode, process.communicate()[0].decode()


def centre_of(detection):
    return np.array([getattr(detection.bbox.center.position, axis) for axis in "xyz"])


def test_an_operator_teaches_searches_and_restarts(graph, tmp_path):
    start = {"classes": "[mug, chair, table]", "cache_path": tmp_path / "a.cache"}
    process = graph.start(**start)
    code, said = run(graph, "search", "mug")
    assert code == 1 and "no objects are remembered" in said
    camera = Camera(None)
    links = {"odom": Pose(np.eye(3), [10, 0, 0], "map"), "optical": replace(camera.pose(), frame="odom")}
    send_static(graph, links)
    yaws = iter(np.radians(25) * np.arange(10_000))

    def show(yaw=0.0):
        found = graph.ask(camera.cloud([MUG, CHAIR, replace(PART, yaw=yaw)]), "optical").detections
        return {
            item.name: min(found, key=lambda d: np.linalg.norm(camera.pose().apply(centre_of(d)) - item.at))
            for item in (MUG, CHAIR, PART)
        }

    first = show()
    graph.until(lambda: graph.heard["markers"])
    assert any(m.text.endswith(f"#{first['mug'].id}") for m in graph.heard["markers"][-1].markers)

    # A subscriber that comes late still gets the memory.
    remembered = listen(graph, Detection3DArray, "remembered", LATCHED)
    markers = listen(graph, MarkerArray, "remembered_markers", LATCHED)
    graph.until(
        lambda: (
            remembered and len(remembered[-1].detections) == 3 and markers and len(markers[-1].markers) == 7
        )
    )
    assert remembered[-1].header.frame_id == "map" and markers[-1].markers[0].action == Marker.DELETEALL
    code, said = run(graph, "search", "--json", "red", "mug")
    best = json.loads(said)[0]
    assert (code, best["id"], best["label"], best["frame"]) == (0, first["mug"].id, "mug", "map")
    assert best["box"]["centre"][:2] == pytest.approx([11.5, 0.4], abs=0.05)
    assert run(graph, "search", "car") == (1, "no remembered object matches 'car'\n")

    # The part begins to turn once the lesson has begun.
    def turn():
        show(next(yaws) if graph.call("list_taught").message != "[]" else 0.0)

    code, said = run(graph, "teach", "bracket", "--id", first["part"].id, meanwhile=turn)
    assert code == 0 and "taught 'bracket' from" in said
    assert len(json.loads(graph.call("list_taught").message)) > 1
    assert show()["part"].results[0].hypothesis.class_id == "bracket"
    code, said = run(graph, "teach", "bracket", "--id", "999")
    assert code == 1 and "no object has the id '999'" in said

    assert graph.set("teach_seconds", 0.0).successful
    clicks = graph.node.create_publisher(PointStamped, "/clicked_point", 10)

    def click_at(x, y, z):
        return lambda: clicks.publish(PointStamped(header=Header(frame_id="map"), point=Point(x=x, y=y, z=z)))

    code, said = run(graph, "teach", "my cup", "--click", meanwhile=click_at(11.46, 0.4, 0.75))
    assert code == 0 and f"of object {first['mug'].id}" in said
    code, said = run(graph, "teach", "ghost", "--click", meanwhile=click_at(3.0, 3.0, 3.0))
    assert code == 1 and "no object is at" in said
    assert run(graph, "rename", "my cup", "Ada's cup")[0] == run(graph, "forget", "bracket")[0] == 0
    assert run(graph, "forget", "bracket")[0] == 1
    assert run(graph, "taught")[1].split() == ["name", "examples", "Ada's", "cup", "1"]

    graph.stop(process)
    code, said = run(graph, "taught", "--timeout", "1")
    assert code == 1 and "found no node /uniadapter" in said
    remembered.clear()
    graph.start(**start)
    graph.until(lambda: remembered and "Ada's cup" in labels(remembered[-1]))
    graph.connect()
    again = show()
    assert (again["mug"].id, again["chair"].id) == (first["mug"].id, first["chair"].id)
    assert graph.call("clear_objects").success
    graph.until(lambda: not remembered[-1].detections)


def test_points_support_and_picture_of_a_real_scene_in_the_target_frame(graph, shared):
    scene = next(iter(table_frames(shared / "data")))
    graph.start(segment=True, target_frame="base_link", classes="[bowl, cap, cereal box, mug, soda can]")
    graph.connect()
    graph.publisher.publish(ros_cloud(scene.cloud, 1, "optical"))
    graph.until(lambda: "target_frame: no transform from 'optical' to 'base_link'" in graph.log())
    assert not graph.heard["detections"]

    send_static(graph, {"optical": replace(scene.pose, frame="base_link")})
    outputs = {PointCloud2: "points", PolygonStamped: "support", Image: "image"}
    heard = [listen(graph, kind, topic) for kind, topic in outputs.items()]
    array = graph.next("detections", lambda: graph.publisher.publish(ros_cloud(scene.cloud, 2, "optical")))
    graph.until(lambda: all(heard) and graph.heard["markers"])
    (cloud,), (support,), (image,) = heard
    stamped = [array, array.detections[0], cloud, support, graph.heard["markers"][-1].markers[0]]
    assert {(each.header.frame_id, each.header.stamp.sec) for each in stamped} == {("base_link", 2)}

    names = [entry.class_name for entry in graph.heard["label_info"][-1].class_map]
    fields = np.frombuffer(
        cloud.data, [(f.name, "<f4" if f.datatype == f.FLOAT32 else "<i4") for f in cloud.fields]
    )
    table = np.mean([corner.z for corner in support.polygon.points])
    assert np.ptp([corner.z for corner in support.polygon.points]) < 0.03
    for number, (detection, label) in enumerate(zip(array.detections, labels(array), strict=True)):
        own = fields[fields["detection"] == number]
        assert set(own["track_id"]) == {int(detection.id)}
        assert set(own["class_id"]) == {names.index(label) if label in names else -1}
        middle = [(own[axis].min() + own[axis].max()) / 2 for axis in "xyz"]
        assert np.linalg.norm(middle - centre_of(detection)) < 0.05
        assert centre_of(detection)[2] - detection.bbox.size.z / 2 == pytest.approx(table, abs=0.02)
    drawn = np.reshape(image.data, (image.height, image.width, 3))
    assert image.header.frame_id == "optical" and 0.005 < (drawn != scene.cloud.picture).any(2).mean() < 0.2
