"""What a user's words ask for: a thing, and its colours."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from uniadapter_ros.errors import SettingError
from uniadapter_ros.vocabulary.classes import MAX_NAME_LENGTH, ClassSpec, class_key
from uniadapter_ros.vocabulary.colours import COLOURS
from uniadapter_ros.vocabulary.everyday import everyday

_OPENING = re.compile(r"^(?:(?:where is|where are|where's|find|show me) )?(?:(?:a|an|the|my|all|any) )?")
_ANYTHING = frozenset({"", "thing", "things", "object", "objects", "one", "something", "anything"})
_WITH_COLOURS = frozenset({"and", "dark", "light", "bright", "pale"})


class Query(NamedTuple):
    thing: str  # empty for any
    colours: tuple[str, ...] = ()

    @classmethod
    def of(cls, text: str, names: Collection[str]) -> "Query":
        """Take the words apart, unless together they name a class or an everyday thing, as "orange" does."""
        key = class_key(text)
        if not key or len(key) > MAX_NAME_LENGTH:
            raise SettingError(f"a search needs 1 to {MAX_NAME_LENGTH} characters")
        keys = set(map(class_key, names))
        if key not in keys:
            key = _OPENING.sub("", key).strip(" ?.!")
        words = key.replace(",", " ").split()
        colours = tuple(word for word in words if word in COLOURS)
        if key in keys or everyday().row(key) is not None or not colours:
            return cls("" if key in _ANYTHING and key not in keys else key)
        thing = " ".join(word for word in words if word not in COLOURS and word not in _WITH_COLOURS)
        if not thing and everyday().row(words[-1]) is not None:  # a green orange
            return cls(words[-1], colours[:-1])
        return cls("" if thing in _ANYTHING else thing, colours)

    def classes_meant(self, classes: Sequence[ClassSpec]) -> tuple[list[int], bool]:
        """The numbers of the classes that are the thing or kinds of it, and whether one is the thing."""
        table = everyday()
        row = table.row(self.thing)
        words = set(self.thing.split())
        meant = []
        listed = False
        for number, spec in enumerate(classes):
            rows = table.rows_of(spec)
            itself = self.thing in spec.words or row in rows
            # A name that is not in the table, such as "bracket 7", goes by its words.
            by_words = not rows and words <= set(spec.key.split())
            by_table = any(row in table.ancestors[own] for own in rows)
            listed |= itself
            if itself or by_table or by_words:
                meant.append(number)
        return meant, listed
