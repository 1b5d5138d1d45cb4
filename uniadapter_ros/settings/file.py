"""The node's ROS parameter file, read without ROS."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from uniadapter_ros.errors import SettingError, UniAdapterError
from uniadapter_ros.settings import FIELDS
from uniadapter_ros.support.documents import read_yaml

ROS_OWN = ("use_sim_time", "start_type_description_service", "qos_overrides")


def read_parameters(path: Path) -> dict[str, Any]:
    """The settings under wildcard sections, then under the node `uniadapter` in any namespace."""
    try:
        sections = list(_sections(read_yaml(path), ""))
    except UniAdapterError as error:
        raise SettingError(str(error)) from error
    shared = [values for name, values in sections if name.endswith("*")]
    own = [values for name, values in sections if name.rpartition("/")[2] == "uniadapter"]
    if not shared and not own and len(sections) == 1:  # the node was renamed
        own = [sections[0][1]]
    if len(own) > 1 or not (shared or own):
        raise SettingError(
            f"{path} must have one `uniadapter:` or `/**:` section with `ros__parameters:` in it"
        )
    given = {name: value for values in shared for name, value in values.items() if name in FIELDS}
    return given | {
        name: value for values in own for name, value in values.items() if not name.startswith(ROS_OWN)
    }


def _sections(tree: Any, name: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each node's full name and parameters, in a file that nests namespaces."""
    if not isinstance(tree, dict):
        return
    for key, value in tree.items():
        if key == "ros__parameters":
            yield name, value if isinstance(value, dict) else {}
        else:
            yield from _sections(value, f"{name}/{key}")
