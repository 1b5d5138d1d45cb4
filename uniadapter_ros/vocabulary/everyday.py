"""The table of everyday things: what they are called, what they are a kind of, and how large they are."""

import csv
import re
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from uniadapter_ros.support import storage
from uniadapter_ros.vocabulary.classes import ClassSpec

TABLE = Path(__file__).with_name("everyday.csv")
VECTORS = Path(__file__).with_name("everyday.safetensors")

_PLURALS = (("s", ""), ("es", ""), ("ies", "y"), ("ves", "f"), ("ves", "fe"))
_LIKENESSES = frozenset({"toy", "model", "mini", "miniature", "doll", "plush", "stuffed", "lego", "rc"})
_AFTER_HEAD = re.compile(r" (?:of|with|for|on|in|from) |[(,]")


class Everyday:
    """The table's T rows, each a thing."""

    def __init__(self) -> None:
        lines = TABLE.read_text("utf-8").splitlines()
        records = list(csv.DictReader(line for line in lines if not line.startswith("#")))
        self.names = [record["name"] for record in records]
        self.sides = np.array([[float(r[side]) for side in ("length", "width", "height")] for r in records])
        self.variations = [record["variation"] for record in records]
        self.topples = np.array([record["topples"] == "1" for record in records])
        self._rows = {_spelling(name): row for row, name in enumerate(self.names)}
        for row, record in enumerate(records):
            for alias in _listed(record["aliases"]):
                self._rows.setdefault(_spelling(alias), row)
        # Every more general row, nearest first; and the reverse.
        self.ancestors = [[self._rows[_spelling(name)] for name in _listed(r["kind_of"])] for r in records]
        self.kinds: list[list[int]] = [[] for _ in records]
        for row, ancestors in enumerate(self.ancestors):
            for ancestor in ancestors:
                self.kinds[ancestor].append(row)

    def __len__(self) -> int:
        return len(self.names)

    def row(self, words: str) -> int | None:
        """The row of a name or an alias, in the singular or the plural."""
        spelling = _spelling(words)
        singulars = [spelling.removesuffix(end) + stem for end, stem in _PLURALS if spelling.endswith(end)]
        return next((self._rows[form] for form in (spelling, *singulars) if form in self._rows), None)

    def rows_of(self, spec: ClassSpec) -> list[int]:
        """The rows that a class's name and synonyms are."""
        rows = (self.row(words) for words in spec.words)
        return list(dict.fromkeys(row for row in rows if row is not None))

    def head_of(self, spec: ClassSpec) -> int | None:
        """The row that a longer name ends in: `bottle` for "small blue bottle" and "bottle of glue"."""
        words = re.findall(r"[^\W\d]{2,}", _AFTER_HEAD.split(spec.key)[0])
        if _LIKENESSES.intersection(words[:-1]):  # a toy tractor has not a tractor's size
            return self.row("toy")
        rows = (self.row(" ".join(words[start:])) for start in range(len(words)))
        return next((row for row in rows if row is not None), None)

    @property
    def text_model(self) -> str:
        """The identity of the text model that made `vectors`."""
        return str(self._embedded[0]["text_model"])

    @cached_property
    def vectors(self) -> np.ndarray:
        """[T, d] class embeddings of the names, under the prompts for pictures."""
        return self._embedded[1]["pictures"].astype(np.float32)

    @cached_property
    def shape_vectors(self) -> np.ndarray:
        """The same under the prompts for point clouds."""
        return self._embedded[1]["shapes"].astype(np.float32)

    @cached_property
    def _embedded(self) -> tuple[dict[str, object], storage.Arrays]:
        return storage.read(VECTORS, "vocabulary")


@cache
def everyday() -> Everyday:
    return Everyday()


def _listed(cell: str) -> list[str]:
    return cell.split("|") if cell else []


def _spelling(words: str) -> str:
    """The form in which names are looked up: the same for "night stand", "nightstand" and "night-stand"."""
    return re.sub(r"[\W_]", "", words)
