"""One object a message, through the node: answered at once, until a burst comes."""

import sys

import pytest

pytest.importorskip("rclpy")
from probe import ros_cloud
from support import shape

from uniadapter_ros.geometry.cloud import Cloud
from uniadapter_ros.inputs.bags import DETECTIONS, Bag, Record
from uniadapter_ros.inputs.bursts import LONE_OBJECTS
from uniadapter_ros.inputs.recording import cloud_message, write_bag

LONE = 3 * LONE_OBJECTS
BURST = [shape("table", n, at=(3 * n, 0, 0)) for n in range(6)]


@pytest.mark.full
def test_a_late_burst_loses_nothing_and_a_replay_keeps_it_whole(graph, tmp_path):
    graph.start()
    for _ in range(LONE):
        graph.ask(shape("chair"))
    answers = graph.heard["detections"]
    answers.clear()
    for message in [ros_cloud(xyz, 50) for xyz in BURST]:
        graph.publisher.publish(message)
    graph.until(lambda: sum(len(array.detections) for array in answers) == len(BURST))
    assert len({detection.id for array in answers for detection in array.detections}) == len(BURST)
    graph.node.destroy_publisher(graph.publisher)

    frames = [[shape("chair")]] * LONE + [BURST]
    records = [
        Record("/objects", second * 10**9, cloud_message(Cloud(xyz), second * 10**9, "map"))
        for second, frame in enumerate(frames, 100)
        for xyz in frame
    ]
    write_bag(tmp_path / "in", records)
    command = ["replay", tmp_path / "in", "-o", tmp_path / "out", "--reset"]
    player = graph.spawn(sys.executable, "-m", "uniadapter_ros.cli", *command)
    graph.until(lambda: player.poll() is not None, 180)
    out = Bag(tmp_path / "out")
    arrays = [record.message for record in out.records([out.topic_of(DETECTIONS, None, "")])]
    assert [len(array.detections) for array in arrays] == list(map(len, frames))
