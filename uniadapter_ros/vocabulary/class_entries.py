"""One entry of a class file, whatever the file's form."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from uniadapter_ros.errors import SettingError
from uniadapter_ros.vocabulary.classes import MAX_CLASSES, UNKNOWN, ClassSpec, class_key, parse_class
from uniadapter_ros.vocabulary.size_columns import size_texts

MAX_ENTRIES = 4 * MAX_CLASSES  # lines or items of a file, which may be empty, comments or repeats
COLUMNS = {
    "name": ("name", "class name", "class", "label", "names", "class names", "classes", "labels"),
    "id": ("id", "class id", "label id", "category id", "index", "number"),
    "synonyms": ("synonyms", "synonym", "aliases"),
    "description": ("description", "descriptions"),
}

_PLACEHOLDERS = ("", "-", "n/a", "null", "~", UNKNOWN, "unlabeled", "unlabelled")
_RESERVED = re.compile(r"_+(background|ignore)_+", re.IGNORECASE)  # as torchvision and labelme write


@dataclass(frozen=True)
class Entry:
    """A line or item of a class file."""

    name: str
    number: int | None = None  # the class number, where the file gives one
    details: Mapping[str, str] = field(default_factory=dict)  # its other columns, by title

    def spec(self) -> ClassSpec | None:
        """The class, or None for a placeholder, which only keeps a number taken."""
        if class_key(self.name) in _PLACEHOLDERS or _RESERVED.fullmatch(self.name):
            return None
        try:
            sizes = size_texts(self.details)
        except SettingError as error:
            raise SettingError(f"class '{self.name}': {error}") from error
        synonyms = self.details.get("synonyms", "")
        return parse_class(self.name, synonyms, self.details.get("description", ""), **sizes)


def class_number(text: str) -> int | None:
    """The whole number that `text` is, also as a spreadsheet formats it."""
    found = re.fullmatch(r"(-?\d{1,9})([.,]0{1,2})?", text.strip(), re.ASCII)
    return int(found[1]) if found else None


def check_length(entries: int) -> None:
    if entries > MAX_ENTRIES:
        raise SettingError(
            f"it has {entries:,} entries, more than {MAX_ENTRIES:,}; classes takes at most {MAX_CLASSES}"
        )
