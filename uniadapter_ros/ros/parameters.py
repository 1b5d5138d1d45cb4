"""The settings as ROS parameters."""

from collections.abc import Iterable
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node
from rclpy.parameter import Parameter

from uniadapter_ros.errors import SettingError
from uniadapter_ros.settings import FIELDS, RULES, Settings, allowed
from uniadapter_ros.settings.file import ROS_OWN

_ARRAYS: dict[Any, Any] = {
    tuple[int, ...]: Parameter.Type.INTEGER_ARRAY,
    tuple[float, ...]: Parameter.Type.DOUBLE_ARRAY,
    tuple[str, ...]: Parameter.Type.STRING_ARRAY,
}


def declare(node: Node) -> dict[str, Any]:
    """Declare every setting, and return those that the user gave."""
    for name in node._parameter_overrides:  # rclpy has no public view of undeclared ones
        if not name.startswith(ROS_OWN):
            try:
                Settings().updated({name: None})
            except SettingError as error:  # not fatal: a /** section may hold other nodes' too
                node.get_logger().warning(str(error))
    # Types are checked by Settings, which also takes 1 for 1.0 and "a, b" for a list.
    declared = []
    for name, rule in RULES.items():
        descriptor = ParameterDescriptor(
            description=rule.description, additional_constraints=allowed(FIELDS[name]), dynamic_typing=True
        )
        declared.append(node.declare_parameter(name, None, descriptor))
    return changes(declared)


def changes(parameters: Iterable[Parameter]) -> dict[str, Any]:
    """The values of those parameters that are settings, and are set."""
    given = {p.name: p.value for p in parameters if p.name in FIELDS and p.value is not None}
    if given.get("up") is True:  # which is how ROS reads a bare y
        given["up"] = "y"
    return given


def as_parameters(settings: Settings) -> list[Parameter]:
    result = []
    for name, entry in FIELDS.items():
        value = getattr(settings, name)
        if isinstance(value, tuple):
            result.append(Parameter(name, _ARRAYS[entry.type], list(value)))
        else:
            result.append(Parameter(name, value=value))
    return result
