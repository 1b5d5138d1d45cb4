"""What users type as `classes` and as `--label-names`: names, presets and files."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from uniadapter_ros.errors import SettingError, UniAdapterError
from uniadapter_ros.support.documents import read_json, read_yaml
from uniadapter_ros.support.tables import read_text
from uniadapter_ros.vocabulary.class_documents import document_entries
from uniadapter_ros.vocabulary.class_entries import Entry
from uniadapter_ros.vocabulary.class_tables import table_entries
from uniadapter_ros.vocabulary.classes import MAX_CLASSES, ClassSpec, parse_class
from uniadapter_ros.vocabulary.presets import PRESETS

_DOCUMENTS = {".yaml": read_yaml, ".yml": read_yaml, ".json": read_json}
_SPREADSHEETS = (".csv", ".tsv")
_SUFFIXES = (".txt", ".names", *_SPREADSHEETS, *_DOCUMENTS)
_MAX_TEXT_BYTES = 4_000_000
_MAX_NUMBER = 65_535

_Numbered = tuple[int | None, ClassSpec | None]  # a class number, if one is given; None for a placeholder


def parse_classes(entries: Sequence[str]) -> list[ClassSpec]:
    """Expand presets and files, and read each class. Repeats count once, and placeholders not at all."""
    classes: dict[str, ClassSpec] = {}
    for entry in filter(None, map(str.strip, entries)):
        found = [spec for _, spec in _expand(entry) if spec] or [parse_class(entry)]
        for spec in found:
            has_details = spec != ClassSpec(spec.name)
            if spec.key not in classes or has_details:
                classes[spec.key] = spec
    if len(classes) > MAX_CLASSES:
        raise SettingError(f"classes takes at most {MAX_CLASSES} names, not {len(classes)}")
    return list(classes.values())


def parse_label_names(entries: Sequence[str]) -> list[str]:
    """The name of each class number; empty for a number that has none. Nothing shifts a number."""
    names: dict[int, str] = {}
    number = -1
    for entry in map(str.strip, entries):
        for given, spec in _expand(entry) or [(None, Entry(entry).spec())]:
            number = number + 1 if given is None else given
            if spec and number > _MAX_NUMBER:
                raise SettingError(f"{entry}: class numbers go up to {_MAX_NUMBER:,}, not {number:,}")
            if spec and names.setdefault(number, spec.name) != spec.name:
                raise SettingError(f"{entry}: number {number} is both '{names[number]}' and '{spec.name}'")
    return [names.get(number, "") for number in range(max(names, default=-1) + 1)]


def is_class_file(entry: str) -> bool:
    """Whether an entry of `classes` is a path rather than a name."""
    return entry.casefold().endswith(_SUFFIXES) or entry.startswith(("/", "./", "../", "~/"))


def _expand(entry: str) -> list[_Numbered]:
    """The classes of a preset or a file; none if the entry is neither."""
    if entry.casefold() in PRESETS:
        return [(None, ClassSpec(name)) for name in PRESETS[entry.casefold()]]
    if not is_class_file(entry):
        return []
    path = Path(entry).expanduser()
    try:
        found = list(_read_file(path))
    except UniAdapterError as error:
        message = str(error)
        if str(path) not in message:
            message = f"{path}: {message}"
        raise SettingError(message) from error
    if not any(spec for _, spec in found):
        raise SettingError(f"{entry} holds no class names")
    return found


def _read_file(path: Path) -> Iterator[_Numbered]:
    suffix = path.suffix.casefold()
    if suffix in _DOCUMENTS:
        entries = document_entries(_DOCUMENTS[suffix](path))
    else:
        entries = table_entries(read_text(path, _MAX_TEXT_BYTES), spreadsheet=suffix in _SPREADSHEETS)
    return ((entry.number, entry.spec()) for entry in entries)
