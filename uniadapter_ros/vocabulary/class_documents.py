"""Class files in YAML and JSON: our own forms, YOLO's, COCO's, and maps between numbers and names."""

import re
import reprlib
from collections.abc import Mapping
from typing import Any

from uniadapter_ros.errors import SettingError
from uniadapter_ros.vocabulary.class_entries import COLUMNS, Entry, check_length, class_number
from uniadapter_ros.vocabulary.dimensions import parse_lengths
from uniadapter_ros.vocabulary.size_columns import is_size_title

# Where a larger document keeps its classes, best first.
_HOLDERS = ("classes", "names", "categories", "id2label", "label2id", "class_names", "labels", "label_map")
_LIKE_A_HOLDER = re.compile(r"(^|_)(classes|names|labels|categories)$", re.IGNORECASE)
_NULLS = (None, "null", "Null", "NULL", "~")


def document_entries(document: Any) -> list[Entry]:
    """The entries of a parsed YAML or JSON file, in which every value is text."""
    if isinstance(document, dict) and (holder := _holder(document)):
        entries = _entries(document[holder])
        if "nc" in document and class_number(_text(document["nc"])) != len(entries):
            raise SettingError(f"nc is {_text(document['nc'])}, but there are {len(entries)} {holder}")
        return entries
    if isinstance(document, dict) and {"train", "val"} <= document.keys():
        raise SettingError("it describes a data set, but has no `names` list")
    return _entries(document)


def _holder(document: Mapping[str, Any]) -> str | None:
    """The key under which a larger document keeps its classes, if it is one."""
    keys = [key for key, value in document.items() if isinstance(value, list | dict)]
    if usual := next((key for key in _HOLDERS if key in keys), None):
        return usual
    likely = [key for key in keys if _LIKE_A_HOLDER.search(key)]
    if len(likely) > 1:
        raise SettingError(f"it has several lists of classes ({', '.join(likely)}): name one `classes`")
    return likely[0] if likely else None


def _entries(classes: Any) -> list[Entry]:
    if not isinstance(classes, list | dict):
        raise SettingError("expected a list of names, or a mapping from names to details or from numbers")
    check_length(len(classes))
    if isinstance(classes, dict):
        classes = [{key: value} for key, value in classes.items()]
    return [_entry(item) for item in classes]


def _entry(item: Any) -> Entry:
    if not isinstance(item, dict):
        return Entry(_text(item))
    if len(item) == 1 and "name" not in item:
        item = _from_pair(*next(iter(item.items())))
    fields = dict(_fields(item))
    # What comes with a number was written by another program, which has keys of its own.
    unknown = [key for key in fields if key not in COLUMNS and not is_size_title(key)]
    if "name" not in fields or (unknown and "id" not in fields):
        raise SettingError(
            f"a class has a name, and may have an id, synonyms, a description and sizes: {reprlib.repr(item)}"
        )
    details = {key: _detail(key, value) for key, value in fields.items() if key not in unknown}
    return Entry(details.pop("name"), class_number(details.pop("id", "")), details)


def _from_pair(key: str, value: Any) -> dict[str, Any]:
    """`0: chair`, `chair: 0`, or a name with its description, its synonyms or all its details."""
    if isinstance(value, dict):
        key_is = "id" if "name" in value else "name"
        return {key_is: key, **value}
    if class_number(key) is not None:
        return {"id": key, "name": value}
    text = _detail("size", value)
    if not isinstance(value, list) and class_number(text) is not None:
        return {"name": key, "id": value}
    if _reads_as_size(text):
        raise SettingError(f"class '{key}': if '{text}' is its size, write {key}: {{size: {text}}}")
    value_is = "synonyms" if isinstance(value, list) else "description"
    return {"name": key, value_is: value}


def _reads_as_size(text: str) -> bool:
    try:
        return bool(parse_lengths("size", text))
    except SettingError:
        return False


def _fields(item: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """The item's titles and values, with `size: {length: ...}` opened up and each under its usual title."""
    fields = []
    for key, value in item.items():
        if isinstance(value, dict) and key.casefold() in ("size", "dimensions"):
            for part, text in value.items():
                fields.append((part if is_size_title(part) else f"size {part}", text))
        else:
            title = key.casefold().replace("_", " ")
            usual = next((column for column, titles in COLUMNS.items() if title in titles), key)
            if usual in item:  # another key has that title already
                usual = key
            fields.append((usual, value))
    return fields


def _detail(key: str, value: Any) -> str:
    """A value as a table's cell would hold it."""
    if isinstance(value, list) and key != "name":
        separator = " x " if is_size_title(key) else "|"
        return separator.join(map(_text, value))
    return _text(value)


def _text(value: Any) -> str:
    if isinstance(value, list | dict):
        raise SettingError(f"expected text, not {reprlib.repr(value)}")
    return "" if value in _NULLS else str(value).strip()
