"""Figures as text, for the terminal and the page alike."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from uniadapter_ros.evaluation.metrics import percent

MISSING = "-"


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""  # how to read it
    names: int = 1  # how many of the first columns hold names; the others hold figures

    def shortened(self, most: int) -> "Table":
        """With only its first rows, and a note that says so."""
        if len(self.rows) <= most:
            return self
        note = f"The first {most:,} of {len(self.rows):,} rows. {self.note}"
        return replace(self, rows=self.rows[:most], note=note.strip())


def share(part: int, whole: int) -> str:
    """As in `75.0% (3 of 4)`."""
    if not whole:
        return MISSING
    return f"{percent(part, whole):.1f}% ({part:,} of {whole:,})"


def counted(count: int, singular: str, plural: str = "") -> str:
    """As in `1 frame` and `1,200 frames`."""
    if count == 1:
        return f"1 {singular}"
    return f"{count:,} {plural or singular + 's'}"


def things(results: Mapping[str, Any]) -> str:
    """What accuracy counts. In a data set, each object gives an answer in every run."""
    return "detections" if results["frames"] else "answers"


def groups_of(results: Mapping[str, Any], count: int) -> str:
    """So many of what counts as one sample, as in `16 physical objects`."""
    if results["grouped_by"] == "class":
        return counted(count, "class", "classes")
    return counted(count, results["grouped_by"])
