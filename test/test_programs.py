"""The demo, replay, installation and the launch file."""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import class_folders, command, copy_source, shape

from uniadapter_ros.demo.scene import ROOM, scene_records
from uniadapter_ros.geometry.cloud import Cloud
from uniadapter_ros.inputs.bags import DETECTIONS, Bag, Record, typestore
from uniadapter_ros.inputs.recording import cloud_message, write_bag
from uniadapter_ros.ros import launching
from uniadapter_ros.support.tables import find_table, read_text

ROOT = Path(__file__).parents[1]


@pytest.mark.full
def test_the_demo_names_teaches_finds_and_adapts(tmp_path):
    pytest.importorskip("rclpy")
    picture = tmp_path / "demo.png"
    run = subprocess.run(
        [sys.executable, "-m", "uniadapter_ros.demo", "--picture", picture],
        capture_output=True,
        text=True,
        timeout=700,
    )
    assert run.returncode == 0 and "Traceback" not in run.stderr, run.stderr
    named = re.findall(r"^\d+ +(\w+)", run.stdout, re.M)
    *room, before, after = named
    assert sum(name == placed.name for name, placed in zip(room, ROOM, strict=True)) >= 8
    assert (before, after) == ("unknown", "cross") and "search red mug\nmug #8 at" in run.stdout
    plain, adapting = np.array(re.findall(r"(\d+)% +(\d+)%$", run.stdout, re.M), int).T
    assert adapting[1:].mean() > max(adapting[0], plain.mean()) + 3
    assert picture.stat().st_size > 50_000


@pytest.mark.parametrize("channels", [1, 2])
@pytest.mark.full
def test_live_replay_and_offline_evaluation_give_the_same_labels(
    graph, tiny_models, tmp_path, capsys, channels
):
    given = {"encoder": "builtin"}
    if channels == 2:
        given = {"encoder": "builtin+clip-views", "checkpoint": tiny_models["clip"]}

    def records():
        yield from scene_records(range(0, 48, 4), renumber=True)
        broken = cloud_message(Cloud(shape("chair")), 7 * 10**9, "map")
        broken.fields.pop()
        yield Record("/objects", 7 * 10**9, broken)
        for second in (8, 9):
            for n, name in enumerate(["chair", "vase", "stool"]):
                stamp = second * 10**9 + n * 10**6
                yield Record(
                    "/objects",
                    stamp,
                    cloud_message(Cloud(shape(name, second, at=(2 * n, 0, 0))), stamp, "map"),
                )

    write_bag(tmp_path / "in", records())
    graph.start("-r", "objects:=/elsewhere", **given)
    player = graph.spawn(
        sys.executable,
        "-m",
        "uniadapter_ros.cli",
        "replay",
        tmp_path / "in",
        "-o",
        tmp_path / "out",
        "--reset",
    )
    graph.until(lambda: player.poll() is not None, 180)
    assert "19 sent, 18 answered, 0 dropped, 1 refused" in graph.log()
    out = Bag(tmp_path / "out")
    assert {"/elsewhere", "/tf", "/uniadapter/markers"} <= out.types.keys()
    assert len(next(out.records(["/uniadapter/markers"])).message.markers) == 2 * len(ROOM)
    live = [
        (d.id, d.results[0].hypothesis)
        for r in out.records([out.topic_of(DETECTIONS, None, "")])
        for d in r.message.detections
    ]
    command(capsys, "evaluate", tmp_path / "in", "-o", tmp_path, *(f"--{k}={v}" for k, v in given.items()))
    columns = {name: [name] for name in ("track", "label", "confidence")}
    offline = [row for _, row in find_table(read_text(tmp_path / "predictions.csv"), columns, ["label"])]
    assert [(id_, h.class_id) for id_, h in live] == [(row["track"], row["label"]) for row in offline]
    assert [h.score for _, h in live] == pytest.approx(
        [float(row["confidence"]) for row in offline], abs=1e-3
    )


def test_the_interface_definitions_are_wire_compatible():
    for line in (ROOT / "tools/type-hashes.txt").read_text().splitlines():
        name, expected = line.split()
        assert typestore().hash_rihs01(name) == expected


def test_unset_launch_arguments_override_nothing():
    unset = dict.fromkeys(launching.ARGUMENTS, "")
    assert launching.node_parameters(unset) == {} and launching.remappings(unset) == []
    chosen = unset | {"classes": "no, 007", "segment": "True", "bag": "b"}
    assert launching.node_parameters(chosen) == {
        "classes": ["no", "007"],
        "segment": True,
        "use_sim_time": True,
    }


@pytest.fixture(scope="module", params=["pip", "colcon"])
def installed(request, tmp_path_factory):
    """The environment of an installation made from a copy of the source, which is then removed."""
    folder = tmp_path_factory.mktemp(request.param)
    source, prefix = folder / "src/uniadapter_ros", folder / "install"
    copy_source(source)
    if request.param == "pip":
        build = [
            "pip",
            "install",
            "--no-deps",
            "--no-build-isolation",
            "--ignore-installed",
            "--prefix",
            prefix,
            source,
        ]
    else:
        pytest.importorskip("colcon_core")
        build = ["colcon", "build", "--merge-install"]
    subprocess.run([sys.executable, "-m", *build], cwd=folder, check=True)
    shutil.rmtree(source)
    packages = next(prefix.glob("**/*-packages"))
    paths = {"PYTHONPATH": packages, "AMENT_PREFIX_PATH": prefix}
    return prefix, {name: f"{path}:{os.environ.get(name, '')}".rstrip(":") for name, path in paths.items()}


@pytest.mark.full
def test_an_installation_runs(installed, graph, tmp_path):
    from probe import labels

    prefix, environment = installed
    graph.environment |= environment
    share = prefix / "share/uniadapter_ros"
    assert (share / "launch/adapter.launch.py").exists() and (
        prefix / "share/ament_index/resource_index/packages/uniadapter_ros"
    ).exists()
    program = prefix / "lib/uniadapter_ros/adapter_node"
    graph.spawn(program, "--ros-args", "--params-file", share / "config/adapter.yaml", cwd=tmp_path)
    graph.until(lambda: "listening on" in graph.log(), 300)
    assert labels(graph.ask(shape("chair"))) == ["chair"]
    folder = class_folders(tmp_path / "data", ["chair", "table"], 2)
    assert graph.spawn(next(prefix.glob("**/uniadapter")), "evaluate", folder, cwd=tmp_path).wait(120) == 0


@pytest.mark.skipif(not shutil.which("ros2"), reason="needs the ros2 command")
@pytest.mark.full
def test_ros2_launch(installed, tmp_path):
    from probe import Graph, labels

    (tmp_path / "p.yaml").write_text(
        "/robot/uniadapter:\n  ros__parameters:\n    top_k: 2\n    adapter: tda\n    classes: [bed]\n"
    )
    arguments = [
        "namespace:=robot",
        "topic:=/clusters",
        f"params_file:={tmp_path}/p.yaml",
        "classes:=chair, no | table, 007 | sofa",
    ]
    with Graph(tmp_path, "/robot") as graph:
        graph.environment |= installed[1]
        command_ = [
            "ros2",
            "launch",
            "uniadapter_ros",
            "adapter.launch.py",
            *arguments,
            "device:=cpu",
            "demo:=true",
        ]
        launch = graph.spawn(*command_, cwd=tmp_path, start_new_session=True)
        try:
            graph.until(lambda: graph.heard["detections"] or "ERROR" in graph.log(), 300)
            answer = graph.heard["detections"][0]
            assert (
                labels(answer)[:4] == ["no", "chair", "chair", "007"]
                and len(answer.detections[0].results) == 2
            )
            assert graph.health()["adapter"] == "tda" and "listening on /clusters" in graph.log()
        finally:
            os.killpg(launch.pid, signal.SIGINT)
            launch.wait(30)
        assert "process has died" not in graph.log()
