"""The rows of a text file, read a line at a time."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from uniadapter_ros.errors import CloudError
from uniadapter_ros.settings import Settings

Row = tuple[int, list[str]]  # a line number, and the line's cells

HEAD = 100  # rows within which the points must begin
NUMBER = r"[-+\N{MINUS SIGN}]?(?:(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[-+]?\d+)?|nan|inf)"

_BLOCK = 1_000_000  # bytes
_BLANK = ' \t\r\n,;|"\xa0'
_SEPARATORS = {
    # Of a row of three numbers or more. Where commas do not separate, they are decimal commas.
    ";": ";",
    "|": r"\|",
    "\t": r"^[^ ]*\t[^ ]*$|\t.*[^\W\de] +\w",
    " ": rf"^(?:{NUMBER}\s+){{2}}{NUMBER}",
    ",": ",",
}


def check_lines(path: Path, most: int, settings: Settings) -> None:
    """Refuse a file with far more lines than `most`, before any of it is parsed."""
    count = 0
    with path.open("rb") as file:
        while block := file.read(_BLOCK):
            letters = np.frombuffer(block, np.uint8)
            ends = (letters == ord("\n")) | (letters == ord("\r"))
            if len(block) == _BLOCK and not ends.any():
                raise CloudError("it has a line of more than 1 MB")
            count += int(np.count_nonzero(ends[1:] & ~ends[:-1]))
            if count > most + HEAD:
                raise CloudError(f"it has more rows than max_points ({settings.max_points:,}) allows")


def read_rows(path: Path) -> Iterator[Row]:
    """The rows that are not empty, split as the first rows of numbers are."""
    separator = _separator([line for _, line in islice(_lines(path), HEAD)])
    for number, line in _lines(path):
        if separator == " ":
            yield number, line.replace('"', "").split()
        elif '"' in line:
            yield number, next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        else:
            yield number, line.split(separator)


def _separator(head: list[str]) -> str:
    """The one that most rows of three numbers show; in a tie, that of the later rows."""
    votes = []
    for line in head:
        line = line.replace('"', "").strip()
        if len(re.findall(NUMBER.replace(",", ""), line, re.I)) >= 3:
            shown = (separator for separator, sign in _SEPARATORS.items() if re.search(sign, line, re.I))
            votes.append(next(shown, " "))
    return max(reversed(votes), key=votes.count, default=",")


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            for number, line in enumerate(file, 1):
                if line.strip(_BLANK):
                    yield number, line.strip(" \n")
    except UnicodeDecodeError as error:
        raise CloudError("it is not UTF-8 text: save it as UTF-8") from error
