"""The node as its own process, over DDS."""

import json
import shutil
import threading
import time
from dataclasses import replace

import numpy as np
import pytest
import rclpy

from uniadapter_ros.ros.outputs import Outputs

pytest.importorskip("rclpy")

import psutil
from diagnostic_msgs.msg import DiagnosticStatus
from probe import LATCHED, labels, ros_cloud
from rclpy.qos import ReliabilityPolicy
from std_msgs.msg import String
from support import row_of, shape
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection3D
from visualization_msgs.msg import Marker

from benchmarks.table_frames import CAMERA, segmented, table_frames
from benchmarks.table_frames import NAMES as TABLE_NAMES
from uniadapter_ros import Classifier, load_encoder
from uniadapter_ros.cache import file as cache_file
from uniadapter_ros.cache.claim import Claim
from uniadapter_ros.geometry.boxes import Box
from uniadapter_ros.geometry.cloud import Cloud
from uniadapter_ros.geometry.pose import Pose
from uniadapter_ros.geometry.visibility import camera_axes
from uniadapter_ros.inputs.files import read_cloud
from uniadapter_ros.inputs.recording import serialized, transform_message
from uniadapter_ros.inputs.transforms import TransformTree
from uniadapter_ros.ros.recent import Recent
from uniadapter_ros.ros.worker import Worker
from uniadapter_ros.settings import Settings

NAMES = ["chair", "table", "sofa"]
TRIO = row_of([shape(name) for name in NAMES])


def on_screen(graph):
    """What rviz would show, by (namespace, id)."""
    graph.pause(0.3)
    shown = {}
    for array in graph.heard["markers"]:
        assert len({(m.ns, m.id) for m in array.markers}) == len(array.markers)
        for marker in array.markers:
            if marker.action == Marker.DELETEALL:
                shown.clear()
            elif marker.action == Marker.DELETE:
                shown.pop((marker.ns, marker.id))
            else:
                shown[marker.ns, marker.id] = marker
    return shown


def prototypes(graph):
    return int(graph.health()["cache fill"].split("/")[0])


@pytest.mark.full
def test_real_objects(graph, modelnet, shared):
    graph.start(classes="modelnet40")
    clouds, names = modelnet
    batched = [
        x for n in range(0, 200, 20) for x in labels(graph.ask(row_of(clouds[n : n + 20], range(n, n + 20))))
    ]
    single = [labels(graph.ask(cloud))[0] for cloud in clouds[200:300]]
    assert np.mean(np.array(batched) == names[:200]) >= 0.83
    assert np.mean(np.array(single) == names[200:300]) >= 0.8

    table = read_cloud(shared / "data/sensor_files/mosd_test47_labelled.pcd", Settings())
    assert graph.set("ignore_ids", [1]).successful
    answer = graph.ask(table, "camera_rgb_optical_frame")
    assert len(answer.detections) == 6
    for number, detection in zip(range(20, 71, 10), answer.detections, strict=True):
        box = Box.from_message(detection.bbox)
        assert (
            np.mean(
                np.all(
                    np.abs((table.xyz[table.ids == number] - box.centre) @ box.rotation)
                    < box.size / 2 + 0.003,
                    1,
                )
            )
            > 0.97
        )
        assert box.size.max() < 0.4
    assert graph.set("segment", True).successful
    assert 4 <= len(graph.ask(replace(table, ids=None), "camera_rgb_optical_frame").detections) <= 8


@pytest.mark.full
def test_messages_markers_and_bad_input(graph):
    odd = "=Chaise <à>, 1"
    node = graph.start(classes=json.dumps([f"{odd} | chair", "table", "sofa"], ensure_ascii=False))
    assert [c.class_name for c in graph.until(lambda: graph.heard["label_info"])[0].class_map] == [
        odd,
        "table",
        "sofa",
    ]
    answer = graph.ask(TRIO)
    assert labels(answer) == [odd, "table", "sofa"] and [d.id for d in answer.detections] == ["0", "1", "2"]
    assert 0.95 < sum(r.hypothesis.score for r in answer.detections[0].results) <= 1
    assert answer.detections[1].bbox.size.x == pytest.approx(1.4, abs=0.03)
    first = on_screen(graph)
    assert len(first) == 6 and first["labels", 0].text.startswith("=Chaise <a>, 1 ")
    assert all(m.color.a > 0.1 and m.scale.z > 0.01 and m.lifetime.sec for m in first.values())

    graph.ask(shape("table"))
    assert len(shown := on_screen(graph)) == 2 and shown["boxes", 0].color == first["boxes", 1].color
    assert labels(graph.ask(np.eye(3))) == ["unknown"]
    assert not graph.ask(np.zeros((0, 3))).detections and not on_screen(graph)

    for n in range(5):
        broken = ros_cloud(shape("chair", count=99 + n), 50 + n)
        broken.data.pop()
        graph.publisher.publish(broken)
        graph.pause(0.1)
    assert labels(graph.ask(shape("sofa"))) == ["sofa"]
    assert graph.log().count("data is too short") == 1 and graph.health()["messages refused"] == "5"

    for stamp, gap, pause in (60, 0, 0), (61, 0.001, 0), (62, 0, 0.045):
        graph.heard["detections"].clear()
        for n, burst in enumerate(
            [ros_cloud(shape("table", n, at=(3 * n, 0, 0)), stamp + n * gap) for n in range(8)]
        ):
            graph.publisher.publish(burst)
            time.sleep(pause if n == 3 else 0)
        graph.until(lambda: sum(len(array.detections) for array in graph.heard["detections"]) == 8)
        assert len(on_screen(graph)) == 16
    graph.stop(node)
    assert not on_screen(graph) and "Traceback" not in graph.log()


@pytest.mark.full
def test_cache_services_and_restart(graph, tmp_path):
    path = tmp_path / "robot.cache"
    node = graph.start(cache_path=path, autosave_period=0)
    assert "no cache file" in graph.call("load_cache").message
    graph.ask(TRIO)
    assert graph.call("save_cache").success and graph.call("reset_cache").success and prototypes(graph) == 0
    assert graph.call("load_cache").success and prototypes(graph) == 3
    assert graph.call("reset_cache").success and graph.call("save_cache").success
    assert graph.call("undo_reset").success and prototypes(graph) == 3

    good = path.read_bytes()
    path.write_bytes(good[:-5])
    for service in ("load_cache", "save_cache"):
        assert not (response := graph.call(service)).success and "damaged" in response.message
    assert (
        path.read_bytes() == good[:-5]
        and prototypes(graph) == 3
        and graph.health()["level"] == DiagnosticStatus.ERROR
    )
    path.write_bytes(good)

    assert graph.set("autosave_period", 0.2).successful
    graph.ask(shape("bottle"))
    graph.until(lambda: sum(cache_file.read(path).summary()["prototypes"]["robust"].values()) == 4)
    assert graph.set("autosave_period", 999).successful
    graph.ask(shape("lamp"))
    twin = graph.start("-r", "__node:=twin", "-r", "objects:=other", cache_path=path)
    assert "in use by another node" in graph.log()
    graph.stop(node)
    twin.terminate()
    assert twin.wait(20) == 0
    graph.start(cache_path=path)
    assert prototypes(graph) == 5


@pytest.mark.full
def test_teaching_and_parameters(graph):
    graph.start("-p", "clases:=x")
    assert "did you mean 'classes'" in graph.log()
    teach, forget = (
        graph.advertise(Detection3D, "/uniadapter/teach"),
        graph.advertise(String, "/uniadapter/forget"),
    )
    lesson = graph.ask(TRIO).detections[0]
    graph.ask(row_of([shape("lamp")]))  # id 0 now means something else
    lesson.results[0].hypothesis.class_id = "throne"
    assert graph.next("teach_result", lambda: teach.publish(lesson)).level == DiagnosticStatus.OK
    assert labels(graph.ask(TRIO)) == ["throne", "table", "sofa"]
    assert graph.heard["label_info"][-1].class_map[-1].class_name == "throne"
    assert graph.call("reset_cache").success
    assert [example["name"] for example in json.loads(graph.call("list_taught").message)] == ["throne"]
    lesson.header.stamp.sec += 99
    assert "no recent detection" in graph.next("teach_result", lambda: teach.publish(lesson)).message
    assert "forgot 1" in graph.next("teach_result", lambda: forget.publish(String(data="throne"))).message

    for name, value, reason in (
        ("top_k", 0, "from 1 to"),
        ("encoder", "uni3d-s", "cannot change"),
        ("classes", ["unknown"], "reserved"),
    ):
        assert not (result := graph.set(name, value)).successful and reason in result.reason
    assert labels(graph.ask(TRIO)) == NAMES
    assert graph.set("classes", ["table", "chair", "couch | sofa"]).successful
    assert prototypes(graph) == 2 and labels(graph.ask(TRIO)) == ["chair", "table", "couch"]
    for adapter in ("uni-adapter", "t3a", "tda", "point-cache", "none"):
        assert graph.set("adapter", adapter).successful and labels(graph.ask(TRIO))[0] == "chair"


@pytest.mark.full
def test_the_graph_around_it(graph):
    graph.start("-r", "objects:=/clusters", use_sim_time=True, tracking=False, adapter="none")
    graph.until(lambda: "nothing publishes on /clusters" in graph.log())
    for reliable in (False, True):
        graph.connect(reliable, "/clusters")
        graph.pause(0.5)
        upright = graph.ask(shape("chair"), stamp=0).detections[0]
    assert labels(graph.ask(shape("chair", count=300_000), stamp=99)) == ["chair"]

    pose = Pose(camera_axes(np.array([-1.0, 0, 1])).T, np.array([-2.0, 0, 2]), "odom")
    seen = (shape("chair") - pose.translation) @ pose.rotation
    graph.ask(seen, "cam_optical_frame", stamp=50)
    graph.until(lambda: "no transform from 'cam_optical_frame'" in graph.log())
    static, moving = graph.advertise(TFMessage, "/tf_static", LATCHED), graph.advertise(TFMessage, "/tf")
    static.publish(serialized(transform_message(Pose(pose.rotation, frame="head"), 0, "cam_optical_frame")))
    for stamp in (60, 5):  # the second is a bag that has started again
        moving.publish(
            serialized(transform_message(Pose(np.eye(3), pose.translation, "odom"), stamp * 10**9, "head"))
        )
        graph.pause(0.3)
        tilted = graph.ask(seen, "cam_optical_frame", stamp=stamp).detections[0]
        assert tilted.results[0].hypothesis.class_id == "chair"
        assert tilted.results[0].hypothesis.score == pytest.approx(
            upright.results[0].hypothesis.score, abs=0.01
        )
        box, expected = Box.from_message(tilted.bbox), Box.from_message(upright.bbox)
        assert np.allclose(pose.rotation @ box.centre + pose.translation, expected.centre, atol=0.01)
        assert np.allclose(pose.rotation @ box.rotation[:, 2], [0, 0, 1])


@pytest.mark.full
def test_overload_drops_are_counted_and_services_answer(graph):
    graph.start(reuse=False)
    graph.connect()
    crowd = ros_cloud(row_of([shape("chair", n, 300) for n in range(60)]))
    for n in range(1, 201):
        crowd.header.stamp.sec = n
        graph.publisher.publish(crowd)
        graph.pause(0.002)
        if n % 50 == 0:
            assert all(graph.call(service).success for service in ("save_cache", "reset_cache", "load_cache"))
    graph.until(lambda: graph.heard["detections"] and graph.heard["detections"][-1].header.stamp.sec == 200)
    health = graph.health()
    assert int(health["messages answered"]) == len(graph.heard["detections"]) < 150
    assert (
        int(health["messages answered"]) + int(health["messages dropped"])
        == int(health["messages received"])
        == 200
    )
    assert {
        "device",
        "encode p99 (ms)",
        "objects per second",
        "labels changed by adaptation (%)",
    } <= health.keys()


@pytest.mark.full
def test_lifecycle_cycles_leak_nothing(graph):
    node = psutil.Process(graph.start(ready=False, autostart=False).pid)
    assert graph.state() == "unconfigured" and not graph.call("save_cache").success
    assert graph.set("encoder", "nonesuch").successful and not graph.transition("configure")
    assert graph.set("encoder", "builtin").successful
    usage = []
    for _ in range(6):
        assert graph.transition("configure") and graph.transition("activate")
        graph.connect()
        assert labels(graph.ask(TRIO)) == NAMES
        assert graph.transition("deactivate") and graph.transition("cleanup")
        usage.append((node.num_fds(), node.num_threads(), node.memory_info().rss / 1e6))
    assert np.all(np.subtract(usage[-1], usage[2]) <= [1, 3, 25]), usage
    assert graph.transition("shutdown") and graph.state() == "finalized"


@pytest.mark.parametrize(
    ("parameters", "reason"), [({"min_confidence": 7}, "from 0 to 1"), ({"device": "cuda:99"}, "CUDA device")]
)
@pytest.mark.full
def test_invalid_parameters_stop_it_with_the_reason(graph, parameters, reason):
    assert graph.start(ready=False, **parameters).wait(120) == 1
    assert reason in graph.log() and "Traceback" not in graph.log()


def worker_on(graph, classifier):
    """The node's worker, in this process."""
    node = rclpy.create_node("uniadapter", context=graph.context)
    outputs = Outputs(node)
    graph.until(lambda: node.count_subscribers("/uniadapter/detections"))
    graph.pause(0.7)
    return Worker(classifier, TransformTree(), Recent(), outputs)


def test_an_encoder_error_costs_one_frame(graph, make, encoder, monkeypatch):
    classifier = make()
    worker = worker_on(graph, classifier)
    with monkeypatch.context() as patch:
        patch.setattr(encoder, "embed", lambda *_: 1 / 0)
        worker.inbox.put(ros_cloud(TRIO), classifier.settings)
        graph.until(lambda: worker.fault)
    assert (
        labels(graph.next("detections", lambda: worker.inbox.put(ros_cloud(TRIO, 1.1), classifier.settings)))
        == NAMES
    )
    assert worker.stop() and classifier.counters.counts["failed"] == 1 and classifier.fill[0] == 3


@pytest.mark.full
def test_real_table_scenes_through_two_encoders(graph, shared, siglip):
    frames = list(table_frames(shared / "data"))
    graph.start(encoder="builtin+siglip-views", classes=",".join(TABLE_NAMES), segment=True)
    transforms, right = graph.advertise(TFMessage, "/tf"), 0
    for second, frame in enumerate(frames, 1):
        transforms.publish(serialized(transform_message(frame.pose, second * 10**9, CAMERA)))
        answer = graph.ask(frame.cloud, CAMERA, second)
        right += sum(
            frame.named_rightly(
                list(zip(labels(answer), (Box.from_message(d.bbox) for d in answer.detections), strict=True))
            )
        )
    assert right >= 27

    # Every frame shows a new scene, so SigLIP is never done. `max_wait` allows for a busy machine.
    assert graph.set("segment", False).successful and graph.set("max_wait", 60).successful
    assert graph.call("reset_tracks").success
    clouds = [segmented(frame) for frame in frames]
    graph.heard["detections"].clear()
    for n in range(30):
        stamp = 100 + n / 10
        transforms.publish(serialized(transform_message(frames[n % 7].pose, round(stamp * 1e9), CAMERA)))
        graph.publisher.publish(ros_cloud(clouds[n % 7], stamp, CAMERA))
        graph.pause(0.1)
    graph.until(lambda: len(graph.heard["detections"]) == 30)
    last = graph.heard["detections"][-1]
    found = list(zip(labels(last), (Box.from_message(d.bbox) for d in last.detections), strict=True))
    assert sum(frames[29 % 7].named_rightly(found)) >= 4 and graph.health()["messages dropped"] == "0"


@pytest.mark.full
def test_a_newer_frame_ends_the_wait_for_a_slow_encoder(graph, encoder, tiny_models, monkeypatch):
    views, free = load_encoder("clip-views", tiny_models["clip"]), threading.Event()
    classifier, embed = Classifier([encoder, views], classes=NAMES), views.embed
    monkeypatch.setattr(views, "embed", lambda *arguments: free.wait(60) and embed(*arguments))
    worker = worker_on(graph, classifier)
    for n in range(2):
        worker.inbox.put(ros_cloud(TRIO, 1 + n / 10), classifier.settings)
        graph.until(lambda n=n: len(classifier.counters.seconds["adapt"]) == n + 1)
    graph.pause(0.3)
    assert len(graph.heard["detections"]) == 1  # the last has no newer one behind it
    full = graph.next("detections", free.set)
    assert full.detections[0].results != graph.heard["detections"][0].detections[0].results
    assert worker.stop() and not classifier.waiting


@pytest.mark.full
def test_files_writers_and_lessons_that_cannot_be_saved(graph, make, tmp_path):
    sites = {name: tmp_path / f"{name}.cache" for name in ("a", "b", "fleet")}
    for name, kind in ("b", "vase"), ("fleet", "mug"):
        other = make()
        other.teach(shape(kind), f"of {name}")
        other.save(sites[name])

    def taught():
        return [example["name"] for example in json.loads(graph.call("list_taught").message)]

    with Claim(sites["a"]):  # a predecessor that has not gone yet
        graph.start(cache_path=sites["a"], autosave_period=0)
        teach = graph.advertise(Detection3D, "/uniadapter/teach")
        lesson = graph.ask(TRIO).detections[0]
        lesson.results[0].hypothesis.class_id = "of a"
        result = graph.next("teach_result", lambda: teach.publish(lesson))
        assert result.level == DiagnosticStatus.ERROR and "not saved" in result.message
    graph.until(sites["a"].exists)
    assert graph.set("cache_path", str(sites["b"])).successful and taught() == ["of b"]
    shutil.move(sites["fleet"], sites["b"])
    assert graph.call("save_cache").success and taught() == ["of b", "of fleet"]
    assert graph.set("cache_path", str(sites["a"])).successful and taught() == ["of a"]
    assert graph.until(lambda: graph.heard["label_info"][-1].class_map[-1].class_name == "of a")


@pytest.mark.full
def test_reliability_up_and_burst_gap(graph):
    graph.start(reliability="best_effort", up="-y", burst_gap=0.02)
    graph.connect()
    (subscription,) = graph.node.get_subscriptions_info_by_topic("/objects")
    assert subscription.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT
    assert graph.set("reliability", "reliable").successful
    graph.until(
        lambda: (
            [each.qos_profile.reliability for each in graph.node.get_subscriptions_info_by_topic("/objects")]
            == [ReliabilityPolicy.RELIABLE]
        )
    )
    graph.pause(1)
    optical = [shape(name, at=(3 * n, 0, 0))[:, [1, 2, 0]] * [-1, -1, 1] for n, name in enumerate(NAMES)]
    burst = [ros_cloud(Cloud(xyz), 1 + 0.015 * n, "camera") for n, xyz in enumerate(optical)]
    answer = graph.next("detections", lambda: [graph.publisher.publish(message) for message in burst])
    assert labels(answer) == NAMES and "no transform" not in graph.log()
