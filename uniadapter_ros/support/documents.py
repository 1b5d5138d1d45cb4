"""YAML and JSON with every value as text, within limits that keep time and memory small."""

import json
from pathlib import Path
from typing import Any

import yaml

from uniadapter_ros.errors import UniAdapterError
from uniadapter_ros.support.tables import read_text

MAX_YAML_BYTES = 4_000_000
MAX_JSON_BYTES = 50_000_000  # COCO keeps its classes in one file with the annotations
MAX_DEPTH = 50
_BYTES_A_VALUE = 32  # what a value counts for besides its text

# A base loader builds only strings, lists and mappings: `no` and `007` stay names.
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


def read_yaml(path: Path) -> Any:
    text = read_text(path, MAX_YAML_BYTES).replace("\t", " ")  # editors indent with tabs; YAML forbids it
    try:
        _check_expansion(text)
        return yaml.load(text, _LOADER)
    except yaml.YAMLError as error:
        raise UniAdapterError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    except UniAdapterError as error:
        raise UniAdapterError(f"{path}: {error}") from error


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path, MAX_JSON_BYTES), parse_int=str, parse_float=str)
    except json.JSONDecodeError as error:
        raise UniAdapterError(f"{path} is not valid JSON: {error}") from error
    except RecursionError:
        raise UniAdapterError(f"{path}: it is nested more than {MAX_DEPTH} levels deep") from None


def _check_expansion(text: str) -> None:
    """Measure the document as if each alias were written out, without building it."""
    size = 0
    anchored: dict[str | None, int] = {}
    unclosed: list[tuple[str | None, int]] = []  # each open collection's anchor, and the size before it
    for event in yaml.parse(text, _LOADER):
        if isinstance(event, yaml.CollectionStartEvent):
            unclosed.append((event.anchor, size))
            size += _BYTES_A_VALUE
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = unclosed.pop()
            anchored[anchor] = size - before
        elif isinstance(event, yaml.ScalarEvent):
            anchored[event.anchor] = _BYTES_A_VALUE + len(event.value)
            size += anchored[event.anchor]
        elif isinstance(event, yaml.AliasEvent):
            size += anchored.get(event.anchor, 0)
        if len(unclosed) > MAX_DEPTH:
            raise UniAdapterError(f"it is nested more than {MAX_DEPTH} levels deep")
        if size > MAX_YAML_BYTES:
            raise UniAdapterError(f"its values and aliases expand to more than {MAX_YAML_BYTES / 1e6:g} MB")
