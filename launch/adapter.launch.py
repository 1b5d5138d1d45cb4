"""Starts the node, and on request rviz2, the demo scene or a bag."""

from collections.abc import Callable
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from ament_index_python.packages import get_package_share_directory, get_packages_with_prefixes
from launch import LaunchContext, LaunchDescription
from launch.actions import (
    DeclareLaunchArgument,
    EmitEvent,
    ExecuteProcess,
    OpaqueFunction,
    RegisterEventHandler,
)
from launch.event_handlers import OnProcessIO
from launch.events import matches_action
from launch.events.process import ShutdownProcess
from launch.logging import launch_config
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from uniadapter_ros.ros import launching

CONFIG = Path(get_package_share_directory("uniadapter_ros"), "config")


class _Rviz:
    """An rviz2 that opens on the likely view, and once more if the node's first cloud calls for another."""

    def __init__(self, arguments: dict[str, str], place: dict[str, Any]) -> None:
        self._options = {"parameters": [launching.clock_parameters(arguments)], **place}
        self._view = launching.View(arguments["gravity_frame"].lstrip("/") or "odom")
        self.process = self._open(self._view)

    def correct(self, log: str) -> list[Any] | None:
        """The actions that bring rviz2 to the view that `log` names; None if it names none."""
        view = launching.View.named_in(log)
        if view is None:
            return None
        if view == self._view or self.process.return_code is not None:  # right, or closed by the user
            return []
        return [
            EmitEvent(event=ShutdownProcess(process_matcher=matches_action(self.process))),
            self._open(view),
        ]

    def _open(self, view: launching.View) -> Any:
        with NamedTemporaryFile("w", suffix=".rviz", dir=launch_config.log_dir, delete=False) as file:
            file.write(view.configured((CONFIG / "adapter.rviz").read_text()))
        return Node(
            package="rviz2",
            executable="rviz2",
            arguments=["-d", file.name, "-f", view.frame],
            **self._options,
        )


def _once(node: Any, react: Callable[[str], list[Any] | None]) -> Any:
    """Gives the node's log to `react` until that returns actions, and runs them."""
    done = False

    def on_output(event: Any) -> list[Any] | None:
        nonlocal done
        if done:
            return None
        actions = react(event.text.decode(errors="replace"))
        done = actions is not None
        return actions

    return RegisterEventHandler(OnProcessIO(target_action=node, on_stdout=on_output, on_stderr=on_output))


def _actions(context: LaunchContext) -> list[Any]:
    arguments = context.launch_configurations
    launching.check(arguments, get_packages_with_prefixes())
    files = launching.parameter_files(arguments, CONFIG)
    place = {"namespace": arguments["namespace"], "remappings": launching.remappings(arguments)}
    ours = {"package": "uniadapter_ros", "output": "screen", **place}
    # Wrapped, or launch_ros would read a class named `no` or `007` as YAML.
    overrides = {
        name: ParameterValue(launching.as_override(value))
        for name, value in launching.node_parameters(arguments).items()
    }
    # Named, so that the overrides outrank a section of the file that names the node.
    node = Node(executable="adapter_node", name="uniadapter", parameters=[*files, overrides], **ours)
    actions = []
    if launching.is_true("rviz", arguments):
        rviz = _Rviz(arguments, place)
        actions += [rviz.process, _once(node, rviz.correct)]
    if arguments["bag"]:
        play = ["ros2", "bag", "play", str(Path(arguments["bag"]).expanduser()), "--delay", "2", "--clock"]
        player = ExecuteProcess(cmd=play, output="screen")
        # An encoder can take minutes to load.
        actions.append(_once(node, lambda log: [player] if "listening on" in log else None))
    if launching.is_true("demo", arguments):
        actions.append(Node(executable="demo_scene", **ours))
    return [*actions, node]


def generate_launch_description() -> LaunchDescription:
    declared = [
        DeclareLaunchArgument(name, default_value="", description=text)
        for name, text in launching.ARGUMENTS.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=_actions)])
