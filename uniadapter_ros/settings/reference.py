"""Writes config/adapter.yaml and docs/parameters.md from the settings.

After changing a setting, run in the repository: python -m uniadapter_ros.settings.reference
"""

import json
from pathlib import Path

from uniadapter_ros.settings import FIELDS, RULES, allowed

_CONFIG = """\
# Every parameter, at its default. Copy this file, uncomment what you change, and give it as
# params_file:= to the launch file, or as --params-file to the `uniadapter` command.
/**:
  ros__parameters:
    use_sim_time: false
"""
_PAGE = """\
# Parameters

Each is a ROS parameter, a keyword of `Classifier`, and, unless it is the node's alone, an option of
the command (`min_confidence` is `--min-confidence`). A list may also be written as `a, b`.
An invalid value is refused with the reason. Those not marked *fixed* can change while the node runs.

| name | default | values | meaning |
|---|---|---|---|
"""


def files() -> dict[str, str]:
    """Each generated file's content, by its path in the repository."""
    config = _CONFIG
    page = _PAGE
    for name, rule in RULES.items():
        default = json.dumps(FIELDS[name].default)
        choices = f" ({', '.join(rule.choices)})" if rule.choices else ""
        in_file = default.replace("[]", '""')  # ROS cannot read an empty list from a file
        config += f"\n    # {rule.description}{choices}\n    # {name}: {in_file}\n"
        marks = ""
        if rule.fixed:
            marks += " *Fixed.*"
        if rule.node_only:
            marks += " *Node only.*"
        page += f"| `{name}` | `{default}` | {allowed(FIELDS[name])} | {rule.description}{marks} |\n"
    return {"config/adapter.yaml": config, "docs/parameters.md": page}


if __name__ == "__main__":
    for path, content in files().items():
        Path(path).write_text(content)
