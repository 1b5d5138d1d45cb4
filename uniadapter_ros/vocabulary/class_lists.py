"""What users type as `classes`: names, presets and files."""

from collections.abc import Sequence
from pathlib import Path

from uniadapter_ros.errors import SettingError, UniAdapterError
from uniadapter_ros.support.tables import find_table, read_text, split_rows
from uniadapter_ros.vocabulary import dimensions
from uniadapter_ros.vocabulary.classes import MAX_CLASSES, ClassSpec, class_key, parse_class
from uniadapter_ros.vocabulary.presets import PRESETS

_SUFFIXES = (".txt", ".names", ".csv", ".tsv", ".yaml", ".yml", ".json")
_COLUMNS = {
    "name": ("name", "class name", "class", "label", "names", "class names", "classes", "labels"),
    "synonyms": ("synonyms", "synonym", "aliases"),
    "description": ("description", "descriptions"),
    "size": ("size", "dimensions"),
    "min_size": ("min size",),
    "max_size": ("max size",),
}


def parse_classes(entries: Sequence[str]) -> list[ClassSpec]:
    """Expand presets and files, and read each class. Repeats count once."""
    classes: dict[str, ClassSpec] = {}
    for entry in filter(None, map(str.strip, entries)):
        if entry.casefold() in PRESETS:
            found = [ClassSpec(name) for name in PRESETS[entry.casefold()]]
        elif is_class_file(entry):
            found = _read_file(Path(entry).expanduser())
            if not found:
                raise SettingError(f"{entry} holds no class names")
        else:
            found = [parse_class(entry)]
        for spec in found:
            if spec.key not in classes or spec != ClassSpec(spec.name):
                classes[spec.key] = spec
    if len(classes) > MAX_CLASSES:
        raise SettingError(f"classes takes at most {MAX_CLASSES} names, not {len(classes)}")
    return list(classes.values())


def is_class_file(entry: str) -> bool:
    """Whether an entry of `classes` is a path rather than a name."""
    return entry.casefold().endswith(_SUFFIXES) or entry.startswith(("/", "./", "../", "~/"))


def _read_file(path: Path) -> list[ClassSpec]:
    import yaml

    text, suffix = read_text(path), path.suffix.casefold()
    try:
        if suffix in (".yaml", ".yml", ".json"):
            # BaseLoader builds only strings, lists and mappings: `no` and `007` stay names.
            return _from_document(yaml.load(text.replace("\t", " "), yaml.BaseLoader))
        return _from_lines(text, spreadsheet=suffix in (".csv", ".tsv"))
    except (UniAdapterError, yaml.YAMLError) as error:
        raise SettingError(f"{path}: {error}") from error


def _from_lines(text: str, spreadsheet: bool) -> list[ClassSpec]:
    table = find_table(text, _COLUMNS, ["name"])
    if table is not None and (spreadsheet or any(len(row) > 1 for _, row in table)):
        for number, row in table:
            if not row["name"]:
                raise SettingError(f"line {number} has no class name")
        return [_from_item(row) for _, row in table]
    lines = split_rows(text, "\t")
    if spreadsheet or len(lines) == 1:
        lines = split_rows(text, max("\t;,", key=text.count))
    rows = [(number, list(filter(None, row))) for number, row in lines]
    for number, cells in rows:
        if len(cells) > 1 and len(rows) > 1:
            raise SettingError(
                f"line {number} has several cells: add a header row (name, synonyms, description)"
            )
    names = [cell for _, cells in rows for cell in cells]
    titles = [i for i, name in enumerate(names[:3]) if class_key(name) in _COLUMNS["name"]]
    return [parse_class(name) for name in names[titles[0] + 1 if titles else 0 :]]


def _from_document(document: object) -> list[ClassSpec]:
    if isinstance(document, dict) and "classes" in document:
        document = document["classes"]
    if isinstance(document, dict):
        document = [{name: details} for name, details in document.items()]
    if not isinstance(document, list):
        raise SettingError("expected a list of names, or a mapping from names to details")
    return [_from_item(item) for item in document]


def _from_item(item: object) -> ClassSpec:
    if isinstance(item, str):
        return parse_class(item)
    if isinstance(item, dict) and len(item) == 1 and "name" not in item:
        ((name, details),) = item.items()
        if not isinstance(details, dict):
            details = {"synonyms" if isinstance(details, list) else "description": details}
        item = {**details, "name": name}
    if not isinstance(item, dict) or "name" not in item or set(item) - set(_COLUMNS):
        raise SettingError(f"a class has a name, and may have synonyms, a description and sizes: {item}")
    synonyms = item.get("synonyms", "")
    synonyms = "|".join(map(str, synonyms)) if isinstance(synonyms, list) else str(synonyms)
    sizes = {key: _size_text(item[key]) for key in dimensions.KEYS if key in item}
    return parse_class(str(item["name"]), synonyms, str(item.get("description", "")), **sizes)


def _size_text(value: object) -> str:
    return " x ".join(map(str, value)) if isinstance(value, list) else str(value)
