"""The launch file's logic, in plain functions that run without the launch packages."""

import json
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

import yaml

from uniadapter_ros.settings import FIELDS, RULES, Settings

CAMERAS = ("realsense", "zed", "orbbec", "gazebo")  # each has a parameter file
SETTINGS = (
    "depth_topic",
    "depth_info_topic",
    "colour_topic",
    "colour_info_topic",
    "mask_topic",
    "boxes_topic",
    "encoder",
    "checkpoint",
    "classes",
    "adapter",
    "device",
    "cache_path",
    "segment",
    "segment_preset",
    "gravity_frame",
    "target_frame",
)
ARGUMENTS = {
    "topic": "The PointCloud2 topic to listen on. Default: objects.",
    "camera": f"Listen to a depth camera's usual topics: {', '.join(CAMERAS)}.",
    "namespace": "The node's namespace.",
    "params_file": "A ROS parameter file. Default: config/adapter.yaml.",
    **{name: RULES[name].description for name in SETTINGS},
    "use_sim_time": "Follow /clock. Default: true with a bag, else as in the parameter file.",
    "bag": "A bag to play with `ros2 bag play --clock`.",
    "rviz": "true opens rviz2 on the overlay.",
    "demo": "true publishes a generated scene.",
}
_VIEW_LINE = re.compile(r"for rviz, the fixed frame is '(.+)' and the cloud is (reliable|best effort)")


@dataclass(frozen=True)
class View:
    """What rviz2 must be told, or it shows nothing. The node knows it once it has seen a cloud."""

    frame: str
    reliable: bool = True

    @property
    def line(self) -> str:
        """For the node's log."""
        delivery = "reliable" if self.reliable else "best effort"
        return f"for rviz, the fixed frame is '{self.frame.lstrip('/')}' and the cloud is {delivery}"

    @staticmethod
    def named_in(log: str) -> "View | None":
        found = _VIEW_LINE.search(log)
        return View(found[1], found[2] == "reliable") if found else None

    def configured(self, template: str) -> str:
        """The text of config/adapter.rviz, set for this view."""
        config = yaml.safe_load(template)
        manager = config["Visualization Manager"]
        manager["Global Options"]["Fixed Frame"] = self.frame
        (cloud,) = (display for display in manager["Displays"] if display["Name"] == "Objects")
        cloud["Topic"]["Reliability Policy"] = "Reliable" if self.reliable else "Best Effort"
        return str(yaml.safe_dump(config))


def check(arguments: Mapping[str, str], packages: Collection[str]) -> None:
    """Raise before anything starts: a launch that fails later leaves the node running."""
    needs = {"rviz": (is_true("rviz", arguments), "rviz2"), "bag": (bool(arguments.get("bag")), "ros2bag")}
    for name, (wanted, package) in needs.items():
        if wanted and package not in packages:
            raise RuntimeError(
                f"{name}:={arguments[name]} needs the package {package}, which is not installed: "
                f"run `sudo apt install ros-$ROS_DISTRO-{package}`, or leave the argument out"
            )
    if arguments.get("topic") and (arguments.get("camera") or arguments.get("depth_topic")):
        raise ValueError("topic:= chooses clouds, and camera:= or depth_topic:= images: give only one kind")
    # Without its parameter file, launch_ros would only warn, and start with the defaults.
    for name, found in ("params_file", Path.is_file), ("bag", Path.exists):
        if arguments.get(name) and not found(path := Path(arguments[name]).expanduser()):
            raise FileNotFoundError(f"{name}: there is no file at {path}")


def parameter_files(arguments: Mapping[str, str], config: Path) -> list[str]:
    """The camera's file among those in `config`, and then the user's, which outranks it."""
    files = []
    if camera := arguments.get("camera", "").casefold():
        if camera not in CAMERAS:
            raise ValueError(f"camera must be one of {', '.join(CAMERAS)}, not '{arguments['camera']}'")
        files.append(config / f"{camera}.yaml")
    if arguments.get("params_file"):
        files.append(Path(arguments["params_file"]).expanduser())
    return [str(file) for file in files or [config / "adapter.yaml"]]


def as_override(value: object) -> object:
    """A list as one text: launch_ros writes a class named y or 1e3 unquoted, and ROS then misreads it."""
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list) else value


def is_true(name: str, arguments: Mapping[str, str]) -> bool:
    """The value of a true-or-false argument; false when unset."""
    value = arguments.get(name, "").casefold()
    if value not in ("", "true", "1", "false", "0"):
        raise ValueError(f"{name} must be true or false, not '{arguments[name]}'")
    return value in ("true", "1")


def node_parameters(arguments: Mapping[str, str]) -> dict[str, object]:
    """The parameters that these launch arguments set. An unset one leaves the file's value."""
    given = {name: arguments[name] for name in FIELDS if arguments.get(name)}
    settings = Settings().updated(given)
    values = {name: getattr(settings, name) for name in given}
    values = {name: list(value) if isinstance(value, tuple) else value for name, value in values.items()}
    return values | clock_parameters(arguments)


def clock_parameters(arguments: Mapping[str, str]) -> dict[str, object]:
    if arguments.get("use_sim_time"):
        return {"use_sim_time": is_true("use_sim_time", arguments)}
    return {"use_sim_time": True} if arguments.get("bag") else {}


def remappings(arguments: Mapping[str, str]) -> list[tuple[str, str]]:
    return [("objects", arguments["topic"])] if arguments.get("topic") else []
