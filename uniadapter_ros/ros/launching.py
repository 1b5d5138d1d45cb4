"""The launch file's logic, in plain functions that run without the launch packages."""

from collections.abc import Mapping

from uniadapter_ros.settings import FIELDS, RULES, Settings

SETTINGS = (
    "encoder",
    "checkpoint",
    "classes",
    "adapter",
    "device",
    "cache_path",
    "segment",
    "segment_preset",
    "gravity_frame",
)
ARGUMENTS = {
    "topic": "The PointCloud2 topic to listen on. Default: objects.",
    "namespace": "The node's namespace.",
    "params_file": "A ROS parameter file. Default: config/adapter.yaml.",
    **{name: RULES[name].description for name in SETTINGS},
    "use_sim_time": "Follow /clock. Default: true with a bag, else as in the parameter file.",
    "bag": "A bag to play with `ros2 bag play --clock`.",
    "rviz": "true opens rviz2 on the overlay.",
    "demo": "true publishes a generated scene.",
}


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
