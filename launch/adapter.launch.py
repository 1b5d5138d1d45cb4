"""Starts the node, and on request rviz2, the demo scene or a bag."""

from pathlib import Path
from typing import Any

from ament_index_python.packages import get_package_share_directory
from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, ExecuteProcess, OpaqueFunction, RegisterEventHandler
from launch.event_handlers import OnProcessIO
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from uniadapter_ros.ros import launching


def _actions(context: LaunchContext) -> list[Any]:
    arguments = context.launch_configurations
    config = Path(get_package_share_directory("uniadapter_ros"), "config")
    file = Path(arguments["params_file"] or config / "adapter.yaml").expanduser()
    if not file.is_file():  # launch_ros would only warn, and start with the defaults
        raise FileNotFoundError(f"params_file: there is no file at {file}")
    place = {"namespace": arguments["namespace"], "remappings": launching.remappings(arguments)}
    ours = {"package": "uniadapter_ros", "output": "screen", **place}
    # Wrapped, or launch_ros would read a class named `no` or `007` as YAML.
    overrides = {name: ParameterValue(value) for name, value in launching.node_parameters(arguments).items()}
    # Named, so that the overrides outrank a section of the file that names the node.
    actions = [Node(executable="adapter_node", name="uniadapter", parameters=[str(file), overrides], **ours)]
    if launching.is_true("demo", arguments):
        actions.append(Node(executable="demo_scene", **ours))
    if launching.is_true("rviz", arguments):
        view, clock = (
            ["-d", str(config / "adapter.rviz"), "-f", arguments["gravity_frame"] or "odom"],
            [launching.clock_parameters(arguments)],
        )
        actions.append(Node(package="rviz2", executable="rviz2", arguments=view, parameters=clock, **place))
    if arguments["bag"]:
        play = ["ros2", "bag", "play", str(Path(arguments["bag"]).expanduser()), "--delay", "2", "--clock"]

        def when_listening(event: Any) -> Any:  # an encoder can take minutes to load
            return ExecuteProcess(cmd=play, output="screen") if b"listening on" in event.text else None

        handler = OnProcessIO(target_action=actions[0], on_stdout=when_listening, on_stderr=when_listening)
        actions.insert(0, RegisterEventHandler(handler))
    return actions


def generate_launch_description() -> LaunchDescription:
    declared = [
        DeclareLaunchArgument(name, default_value="", description=text)
        for name, text in launching.ARGUMENTS.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=_actions)])
