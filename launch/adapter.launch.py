"""Starts the node, and on request rviz2, the demo scene or a bag."""

from pathlib import Path
from typing import Any

from ament_index_python.packages import get_package_share_directory
from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, ExecuteProcess, OpaqueFunction
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from uniadapter_ros.ros import launching


def _literal(value: Any) -> Any:
    """launch_ros would read a class named `no` or `007` as YAML."""
    if isinstance(value, list):
        return ParameterValue([[item] for item in value], value_type=list[str])
    return ParameterValue(value, value_type=type(value))


def _actions(context: LaunchContext) -> list[Any]:
    arguments = context.launch_configurations
    config = Path(get_package_share_directory("uniadapter_ros"), "config")
    file = Path(arguments["params_file"] or config / "adapter.yaml").expanduser()
    if not file.is_file():  # launch_ros would only warn, and start with the defaults
        raise FileNotFoundError(f"params_file: there is no file at {file}")
    place = {"namespace": arguments["namespace"], "remappings": launching.remappings(arguments)}
    ours = {"package": "uniadapter_ros", "output": "screen", **place}
    overrides = {name: _literal(value) for name, value in launching.node_parameters(arguments).items()}
    actions = [Node(executable="adapter_node", parameters=[str(file), overrides], **ours)]
    if launching.is_true("demo", arguments):
        actions.append(Node(executable="demo_scene", **ours))
    if launching.is_true("rviz", arguments):
        view, clock = ["-d", str(config / "adapter.rviz")], [launching.clock_parameters(arguments)]
        actions.append(Node(package="rviz2", executable="rviz2", arguments=view, parameters=clock, **place))
    if arguments["bag"]:
        # The delay lets the node load its encoder before the first cloud.
        play = ["ros2", "bag", "play", str(Path(arguments["bag"]).expanduser()), "--delay", "8", "--clock"]
        actions.append(ExecuteProcess(cmd=play, output="screen"))
    return actions


def generate_launch_description() -> LaunchDescription:
    declared = [
        DeclareLaunchArgument(name, default_value="", description=text)
        for name, text in launching.ARGUMENTS.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=_actions)])
