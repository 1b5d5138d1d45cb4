"""A class, and how one is typed."""

import unicodedata
from dataclasses import dataclass, field

from uniadapter_ros.errors import SettingError
from uniadapter_ros.vocabulary.dimensions import Dimensions, split_dimensions

UNKNOWN = "unknown"
MAX_CLASSES = 5000
MAX_NAME_LENGTH = 200


def class_key(name: str) -> str:
    """The form in which names are compared: `Flower_Pot` is `flower pot`."""
    return " ".join(unicodedata.normalize("NFC", name).replace("_", " ").casefold().split())


@dataclass(frozen=True)
class ClassSpec:
    """A class: the name that is published, and other words that describe it to a text model."""

    name: str
    synonyms: tuple[str, ...] = ()
    description: str = ""
    dimensions: Dimensions = field(default_factory=Dimensions)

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

    @property
    def wording(self) -> str:
        """All that its class embedding depends on."""
        words = " | ".join((self.name, *self.synonyms))
        return f"{words} :: {self.description}" if self.description else words

    def __str__(self) -> str:
        return f"{self.wording} [{self.dimensions}]" if self.dimensions else self.wording


def parse_class(entry: str, synonyms: str = "", description: str = "", **sizes: str) -> ClassSpec:
    """Read `name | synonym :: description [size=...]`. The other arguments are a file's own columns."""
    entry, inline_sizes = split_dimensions(entry)
    words, _, inline = entry.partition("::")
    name, *others = words.split("|")
    others += synonyms.replace(";", "|").replace(",", "|").split("|")
    try:
        dimensions = Dimensions.parse(**inline_sizes | {key: text for key, text in sizes.items() if text})
    except SettingError as error:
        raise SettingError(f"class '{name.strip()}': {error}") from error
    return ClassSpec(
        " ".join(name.split()),
        tuple(filter(None, map(str.strip, others))),
        " ".join((description or inline).split()),
        dimensions,
    )
