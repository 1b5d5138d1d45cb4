"""Which classes are taken for which: precision and recall, and the confusion matrix."""

from collections import Counter
from typing import Any, NamedTuple

from uniadapter_ros.evaluation.metrics import percent
from uniadapter_ros.vocabulary.classes import UNKNOWN, class_key

Confusion = Counter[tuple[str | None, str]]  # by truth and label; a truth of None is outside the vocabulary

_MOST_CLASSES = 42  # in a matrix that fits a desktop screen
_MOST_OF_MANY = 30  # that are picked from more than that


class Row(NamedTuple):
    truth: str
    counts: list[int]
    diagonal: int | None  # the column that holds its right answers


class Matrix(NamedTuple):
    labels: list[str]
    rows: list[Row]
    left_out: int  # classes that occur but have no row or column


def per_class(confusion: Confusion) -> list[dict[str, Any]]:
    """For each class that occurs as a truth or a label. A name given outside the vocabulary is wrong."""
    true: Counter[str | None] = Counter()
    given: Counter[str] = Counter()
    for (truth, label), count in confusion.items():
        true[truth] += count
        given[label] += count
    return [
        {
            "class": name,
            "right": confusion[name, name],
            "true": true[name],
            "given": given[name],
            "recall": percent(confusion[name, name], true[name]),
            "precision": percent(confusion[name, name], given[name]),
        }
        for name in _classes(confusion)
    ]


def matrix(confusion: Confusion) -> Matrix:
    """Of too many classes, it has those in the commonest mistakes, and one column for all other labels."""
    classes = _classes(confusion)
    shown = classes if len(classes) <= _MOST_CLASSES else _most_confused(confusion)
    labels = list(shown)
    if any(label == UNKNOWN for _, label in confusion):
        labels.append(UNKNOWN)
    columns = {label: number for number, label in enumerate(labels)}
    if len(shown) < len(classes):
        labels.append("(any other)")
    counts: dict[str | None, list[int]] = {truth: [0] * len(labels) for truth in [*shown, None]}
    for (truth, label), count in confusion.items():
        if truth in counts:
            counts[truth][columns.get(label, -1)] += count
    rows = [Row(name, counts[name], columns[name]) for name in shown]
    rows.append(Row("(not in your classes)", counts[None], columns.get(UNKNOWN)))
    return Matrix(labels, [row for row in rows if any(row.counts)], len(classes) - len(shown))


def _classes(confusion: Confusion) -> list[str]:
    names = {name for pair in confusion for name in pair if name and name != UNKNOWN}
    return sorted(names, key=class_key)


def _most_confused(confusion: Confusion) -> list[str]:
    def mistakes_first(pair: tuple[str | None, str]) -> tuple[bool, int]:
        truth, label = pair
        return truth == label, -confusion[pair]

    pairs = sorted(confusion, key=mistakes_first)
    names = dict.fromkeys(name for pair in pairs for name in pair if name and name != UNKNOWN)
    return sorted(list(names)[:_MOST_OF_MANY], key=class_key)
