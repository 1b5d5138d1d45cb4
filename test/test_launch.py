"""The launch file's checks and its rviz2, which a script that records its configuration stands in for."""

import os
import shutil
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest
import yaml
from support import shape

from uniadapter_ros.inputs.topics import Role, named_in
from uniadapter_ros.ros import launching
from uniadapter_ros.settings import Settings
from uniadapter_ros.settings.file import read_parameters

ROOT = Path(__file__).parents[1]
UNSET = dict.fromkeys(launching.ARGUMENTS, "")
needs_ros2 = pytest.mark.skipif(not shutil.which("ros2"), reason="needs the ros2 command")


def view_of(config):
    manager = yaml.safe_load(config)["Visualization Manager"]
    return manager["Global Options"]["Fixed Frame"], manager["Displays"][0]["Topic"]["Reliability Policy"]


@pytest.mark.parametrize(
    ("given", "installed", "cause"),
    [
        ({"rviz": "true"}, [], r"apt install ros-\$ROS_DISTRO-rviz2"),
        ({"bag": "."}, ["rviz2"], "needs the package ros2bag"),
        ({"bag": "nonesuch"}, ["ros2bag"], "bag: there is no file at nonesuch"),
        ({"params_file": "."}, [], "params_file: there is no file"),
    ],
)
def test_what_is_missing_is_named_before_anything_starts(given, installed, cause):
    launching.check(UNSET, installed)
    with pytest.raises((RuntimeError, FileNotFoundError), match=cause):
        launching.check(UNSET | given, installed)


def test_rosdep_installs_what_the_launch_file_runs():
    for package in ("rviz2", "ros2bag", "rosbag2_storage_mcap"):
        assert f"<exec_depend>{package}</exec_depend>" in (ROOT / "package.xml").read_text()


@pytest.mark.parametrize(("reliable", "policy"), [(True, "Reliable"), (False, "Best Effort")])
def test_rviz_is_configured_from_the_nodes_log(reliable, policy):
    view = launching.View.named_in(f"[INFO] [1.5] [uniadapter]: {launching.View('/r1/cam', reliable).line}\n")
    assert view_of(view.configured((ROOT / "config/adapter.rviz").read_text())) == ("r1/cam", policy)
    assert launching.View.named_in("listening on /objects") is None


def test_lists_reach_the_node_as_typed():
    given = launching.node_parameters(UNSET | {"classes": 'y, 1e3, "à, b"', "ignore_ids": "0, 7"})
    settings = Settings().updated({name: launching.as_override(value) for name, value in given.items()})
    assert (settings.classes, settings.ignore_ids) == (("y", "1e3", "à, b"), (0, 7))


@pytest.mark.parametrize("camera", launching.CAMERAS)
def test_a_cameras_file_names_its_images_and_yields_to_the_users(camera):
    given = UNSET | {"camera": camera, "params_file": "own.yaml", "mask_topic": "/masks"}
    shipped, own = launching.parameter_files(given, ROOT / "config")
    settings = Settings().updated(read_parameters(Path(shipped)) | launching.node_parameters(given))
    assert own == "own.yaml" and named_in(settings).keys() == {Role.DEPTH, Role.COLOUR, Role.MASK}


def test_an_unknown_camera_or_one_beside_clouds_is_refused():
    with pytest.raises(ValueError, match="one of realsense, zed"):
        launching.parameter_files(UNSET | {"camera": "kinect"}, ROOT / "config")
    with pytest.raises(ValueError, match="only one kind"):
        launching.check(UNSET | {"camera": "zed", "topic": "/points"}, [])


def add_package(prefix, name, programs):
    index = prefix / "share/ament_index/resource_index/packages"
    for folder in index, prefix / "lib" / name, prefix / "share" / name:
        folder.mkdir(parents=True, exist_ok=True)
    (index / name).touch()
    for program, script in programs.items():
        (prefix / "lib" / name / program).write_text(f"#!/bin/sh\n{script}\n")
        (prefix / "lib" / name / program).chmod(0o755)


@contextmanager
def launched(graph, prefix, *arguments):
    """`ros2 launch` on this checkout."""
    node = f'cd {ROOT} && exec python -m uniadapter_ros.ros "$@"'
    add_package(prefix, "uniadapter_ros", {"adapter_node": node})
    (prefix / "share/uniadapter_ros/config").symlink_to(ROOT / "config")
    graph.environment["AMENT_PREFIX_PATH"] = f"{prefix}:{os.environ.get('AMENT_PREFIX_PATH', '')}"
    command = ["ros2", "launch", ROOT / "launch/adapter.launch.py", "encoder:=builtin", *arguments]
    launch = graph.spawn(*command, start_new_session=True)
    try:
        yield launch
    finally:
        if launch.poll() is None:
            os.killpg(launch.pid, signal.SIGINT)
        launch.wait(30)


@needs_ros2
@pytest.mark.full
def test_a_refused_launch_starts_nothing(graph, tmp_path):
    with launched(graph, tmp_path / "prefix", "bag:=nonesuch") as launch:
        assert launch.wait(60) == 1
    assert "process started" not in graph.log() and "bag" in graph.log()


@needs_ros2
@pytest.mark.full
@pytest.mark.parametrize(
    ("frame", "reliable", "views"),
    [
        ("odom", True, [("odom", "Reliable")]),
        ("camera", False, [("odom", "Reliable"), ("camera", "Best Effort")]),
    ],
)
def test_rviz_opens_again_if_it_could_not_show_the_cloud(graph, tmp_path, frame, reliable, views):
    from probe import labels

    record = tmp_path / "opened"
    add_package(tmp_path / "prefix", "rviz2", {"rviz2": f'echo "$2" >> {record}; exec sleep 600'})
    with launched(graph, tmp_path / "prefix", "rviz:=true", "classes:=y | chair, 1e3 | table"):
        graph.until(lambda: "listening on" in graph.log() or "ERROR" in graph.log(), 240)
        graph.connect(reliable)
        graph.pause(1)
        assert labels(graph.ask(shape("chair"), frame)) == ["y"]
        graph.until(lambda: "for rviz" in graph.log() and len(record.read_text().split()) == len(views))
        graph.pause(1)
        assert [view_of(Path(file).read_text()) for file in record.read_text().split()] == views
        assert graph.log().count("sending signal 'SIGINT' to process[rviz2") == len(views) - 1
