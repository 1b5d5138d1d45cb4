"""The manual's links, commands and code."""

import importlib.util
import re
import shlex
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import rgbd
from support import class_folders, shape

import uniadapter_ros
from uniadapter_ros.cli import main
from uniadapter_ros.cli.parser import build_parser
from uniadapter_ros.encoders.base import probe_clouds
from uniadapter_ros.inputs.bags import Record
from uniadapter_ros.inputs.recording import serialized, transform_message, write_bag
from uniadapter_ros.ros import launching
from uniadapter_ros.vocabulary.presets import PRESETS

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
LAUNCH = ["ros2", "launch", "uniadapter_ros", "adapter.launch.py"]
DEPTH, COLOUR = "/camera/camera/aligned_depth_to_color", "/camera/camera/color"


def commands(page):
    """The words of each line that is set as code."""
    text = re.sub(r"```.*?```", "", page.read_text(), flags=re.S).replace("\\\n", "")
    lines = [line.strip().removeprefix("./dev run ") for line in text.splitlines() if line.startswith("    ")]
    return [shlex.split(line, comments=True) for line in lines]


def programs(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)


def launch_arguments(words):
    return dict(word.split(":=", 1) for word in words[len(LAUNCH) :])


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_are_understood(page):
    for link in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text()):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), link
    for words in commands(page):
        if words[0] == "uniadapter":
            build_parser().parse_args(words[1:])
        elif words[: len(LAUNCH)] == LAUNCH:
            assert launch_arguments(words).keys() <= launching.ARGUMENTS.keys()
            launching.node_parameters(launch_arguments(words))
    for module in re.findall(r"python -m ((?:benchmarks|uniadapter_ros)[\w.]*)", page.read_text()):
        assert importlib.util.find_spec(module), module


def test_the_readme_leads_to_every_page_and_the_architecture_to_every_folder():
    readme, architecture = (ROOT / "README.md").read_text(), (ROOT / "docs/architecture.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []
    folders = [path.parent.name for path in ROOT.glob("uniadapter_ros/**/__init__.py")][1:]
    assert [name for name in folders if f"{name}/`" not in architecture] == []


def test_the_presets_are_listed_as_they_are():
    text = (ROOT / "docs/classes.md").read_text()
    assert all(f"| `{preset}` | {', '.join(names)} |" in text for preset, names in PRESETS.items())


def test_the_python_examples_run(tmp_path, monkeypatch, encoder):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(uniadapter_ros, "Classifier", partial(uniadapter_ros.Classifier, encoder))
    depth, colour, mask = rgbd.view()
    xyz = shape("chair", at=(2, 0, 0))
    given = {name: getattr(uniadapter_ros, name) for name in uniadapter_ros.__all__}
    given |= {"points": xyz, "xyz": xyz, "rgb": np.full_like(xyz, 0.5), "ids": np.ones(len(xyz), int)}
    given |= {"rotation": np.eye(3), "translation": np.ones(3), "nanoseconds": 10**9}
    given |= {"depth": depth, "colour": colour, "mask": mask, "intrinsics": rgbd.K}
    given |= {"boxes": [[20, 65, 52, 100], [96, 33, 125, 62]], "clouds": probe_clouds(2)}
    given |= {
        "class_embeddings": encoder.encode(probe_clouds(3)),
        "embedding": encoder.encode(probe_clouds(3))[1],
    }
    pages = ["interfaces.md", *(page.name for page in ROOT.glob("docs/*.md") if page.name != "interfaces.md")]
    ran = [exec(code, given) for page in pages for code in programs(page) if "rclpy" not in code]
    assert len(ran) >= 5 and (tmp_path / "robot.cache").exists() and given["scores"].ndim == 1


@pytest.mark.full
def test_the_commands_on_files_run(tmp_path, monkeypatch, siglip):
    monkeypatch.chdir(tmp_path)
    class_folders(tmp_path / "parts", ["mug", "bowl"], 2)
    np.savetxt("scan.txt", np.c_[shape("mug"), np.ones((1500, 5))])
    pages = ROOT / "docs/files.md", ROOT / "docs/teaching.md", ROOT / "docs/jetson.md"
    wanted = [words[1:] for page in pages for words in commands(page) if words[0] == "uniadapter"]
    offline = [words for words in wanted if {"scan.txt", "parts/", "--list", "prepare"} & set(words)]
    assert len(offline) == 4 and [main(words) for words in offline] == [0] * 4


class RealSense:
    """Starts the node as a page's last launch line would, and plays the camera."""

    def __init__(self, graph, page):
        from tf2_msgs.msg import TFMessage

        arguments = launch_arguments(
            [words for words in commands(page) if words[: len(LAUNCH)] == LAUNCH][-1]
        )
        files = launching.parameter_files(arguments, ROOT / "config")
        given = {
            name: repr(launching.as_override(v)) for name, v in launching.node_parameters(arguments).items()
        }
        graph.start(*(word for file in files for word in ("--params-file", file)), encoder="auto", **given)
        graph.until(lambda: "has joined" in graph.log(), 300)
        self.graph, self.records, self.stamp = graph, [], 0
        self._publishers = {"/tf": graph.advertise(TFMessage, "/tf", 1)}

    def show(self, depth, colour, intrinsics, pose, mask=None):
        self.stamp += 10**8
        self.graph.next("detections", partial(self._send_all, depth, colour, intrinsics, pose, mask))

    def _send_all(self, depth, colour, intrinsics, pose, mask):
        from uniadapter_ros.ros.subscription import MESSAGE_TYPES

        messages = {
            "/tf": transform_message(pose, self.stamp, "optical"),
            f"{DEPTH}/camera_info": rgbd.info(self.stamp, k=intrinsics, grid=depth.shape),
            f"{COLOUR}/image_raw": rgbd.image(colour, "rgb8", self.stamp),
            f"{DEPTH}/image_raw": rgbd.image(depth, "16UC1", self.stamp),
        }
        if mask is not None:
            messages["/sam/mask"] = rgbd.image(mask, "mono8", self.stamp)
        for topic, message in messages.items():
            if topic not in self._publishers:
                self._publishers[topic] = self.graph.advertise(MESSAGE_TYPES[message.__msgtype__], topic, 1)
        for topic, message in messages.items():
            self._publishers[topic].publish(serialized(message))
            self._publishers[topic].wait_for_all_acked()
            self.records.append(Record(topic, self.stamp, message))


@pytest.mark.full
def test_getting_started_word_for_word(graph, shared, siglip, tmp_path, monkeypatch):
    from benchmarks.table_frames import table_frames

    monkeypatch.chdir(tmp_path)
    page = ROOT / "docs/getting-started.md"
    scene = next(table_frames(shared / "data"))
    depth = np.rint(1000 * scene.cloud.xyz[:, 2].reshape(480, 640)).astype(np.uint16)
    camera = RealSense(graph, page)
    intrinsics = np.array([[570.3, 0, 320], [0, 570.3, 240], [0, 0, 1]])
    show = partial(camera.show, depth, scene.cloud.picture, intrinsics, scene.pose)
    (subscriber,) = programs(page.name)
    assert len([line for line in subscriber.splitlines() if line]) <= 10
    graph.spawn(sys.executable, "-u", "-c", subscriber)
    graph.until(lambda: show() or re.search(r"^#\d mug \d+% at ", graph.log(), re.M))
    show()
    recorded = next(words for words in commands(page) if words[:3] == ["ros2", "bag", "record"])
    write_bag(Path("my_bag"), [record for record in camera.records[:8] if record.topic in recorded])
    steps = [words[1:] for words in commands(page) if words[0] == "uniadapter"]
    for words in sorted(steps, key=lambda words: words[0] != "search"):  # the lesson may rename the mug
        process = graph.spawn(sys.executable, "-m", "uniadapter_ros.cli", *words)
        graph.until(lambda process=process: process.poll() is not None, 300)
        assert process.returncode == 0, words
    assert len(steps) == 5 and "taught 'left bracket'" in graph.log()
    assert "100" in Path("report/report.html").read_text()


@pytest.mark.full
def test_the_gripper_example_prints_the_mug_in_base_link(graph, shared, siglip):
    frames = [frame for frame in rgbd.real_frames(shared) if "mug" in frame[-1].values()]
    depth, colour, mask, intrinsics, pose, names = frames[0]
    pose = replace(pose, frame="base_link")
    camera = RealSense(graph, ROOT / "docs/cameras.md")
    program = graph.spawn(sys.executable, "-c", programs("cameras.md")[0])
    graph.until(lambda: camera.show(depth, colour, intrinsics, pose, mask) or program.poll() is not None)
    found = re.search(r"mug #(\d+) in base_link: .*?x=(\S+), y=(\S+), z=(\S+)\).*\n(\d+) points", graph.log())
    assert program.returncode == 0 and names[found[1]] == "mug"
    rows, columns = np.nonzero((mask == int(found[1])) & (depth > 0))
    rays = np.c_[columns, rows, np.ones(len(rows))] @ np.linalg.inv(intrinsics).T
    truth = np.median(pose.apply(rays * depth[rows, columns, None] / 1000), 0)
    assert np.linalg.norm(np.array(found.groups()[1:4], float) - truth) < 0.06
    assert 0.6 * len(rows) < int(found[5]) <= len(rows)
