"""What users type as `classes`: names, presets and files."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from uniadapter_ros.errors import SettingError, UniAdapterError
from uniadapter_ros.support.tables import find_table, read_text, split_rows
from uniadapter_ros.vocabulary.presets import PRESETS

UNKNOWN = "unknown"
MAX_CLASSES = 5000
MAX_NAME_LENGTH = 200

_SUFFIXES = (".txt", ".names", ".csv", ".tsv", ".yaml", ".yml", ".json")
_COLUMNS = {
    "name": ("name", "class name", "class", "label", "names", "class names", "classes", "labels"),
    "synonyms": ("synonyms", "synonym", "aliases"),
    "description": ("description", "descriptions"),
}


def class_key(name: str) -> str:
    """The form in which names are compared: `Flower_Pot` is `flower pot`."""
    return " ".join(unicodedata.normalize("NFC", name).replace("_", " ").casefold().split())


@dataclass(frozen=True)
class ClassSpec:
    """A class: the name that is published, and other words that describe it to a text model."""

    name: str
    synonyms: tuple[str, ...] = ()
    description: str = ""

    def __post_init__(self) -> None:
        if not self.key or len(self.name) > MAX_NAME_LENGTH:
            raise SettingError(f"a class name needs 1 to {MAX_NAME_LENGTH} characters")
        if any(unicodedata.category(letter) in ("Cc", "Cs") for letter in self.name):
            raise SettingError(f"the class name {self.name!r} holds a control character")
        if self.key == UNKNOWN:
            raise SettingError(f"'{UNKNOWN}' is reserved for objects that get no class")

    @property
    def key(self) -> str:
        return class_key(self.name)

    @property
    def words(self) -> list[str]:
        """The name and its synonyms, as they go into prompts."""
        return [class_key(word) for word in (self.name, *self.synonyms)]

    def __str__(self) -> str:
        words = " | ".join((self.name, *self.synonyms))
        return f"{words} :: {self.description}" if self.description else words


def parse_classes(entries: Sequence[str]) -> list[ClassSpec]:
    """Expand presets and files, and read `name | synonym :: description`. Repeats count once."""
    classes: dict[str, ClassSpec] = {}
    for entry in filter(None, map(str.strip, entries)):
        if entry.casefold() in PRESETS:
            found = [ClassSpec(name) for name in PRESETS[entry.casefold()]]
        elif is_class_file(entry):
            found = _read_file(Path(entry).expanduser())
            if not found:
                raise SettingError(f"{entry} holds no class names")
        else:
            found = [_parse(entry)]
        for spec in found:
            if spec.key not in classes or spec.synonyms or spec.description:
                classes[spec.key] = spec
    if len(classes) > MAX_CLASSES:
        raise SettingError(f"classes takes at most {MAX_CLASSES} names, not {len(classes)}")
    return list(classes.values())


def is_class_file(entry: str) -> bool:
    """Whether an entry of `classes` is a path rather than a name."""
    return entry.casefold().endswith(_SUFFIXES) or entry.startswith(("/", "./", "../", "~/"))


def _parse(entry: str, synonyms: str = "", description: str = "") -> ClassSpec:
    words, _, inline = entry.partition("::")
    name, *others = words.split("|")
    others += synonyms.replace(";", "|").replace(",", "|").split("|")
    return ClassSpec(
        " ".join(name.split()),
        tuple(filter(None, map(str.strip, others))),
        " ".join((description or inline).split()),
    )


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
        return [_parse(r["name"], r.get("synonyms", ""), r.get("description", "")) for _, r in table]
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
    return [_parse(name) for name in names[titles[0] + 1 if titles else 0 :]]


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
        return _parse(item)
    if isinstance(item, dict) and len(item) == 1 and "name" not in item:
        ((name, details),) = item.items()
        if not isinstance(details, dict):
            details = {"synonyms" if isinstance(details, list) else "description": details}
        item = {**details, "name": name}
    if not isinstance(item, dict) or "name" not in item or set(item) - set(_COLUMNS):
        raise SettingError(f"a class has a name, and may have synonyms and a description: {item}")
    synonyms = item.get("synonyms", "")
    synonyms = "|".join(map(str, synonyms)) if isinstance(synonyms, list) else str(synonyms)
    return _parse(str(item["name"]), synonyms, str(item.get("description", "")))
