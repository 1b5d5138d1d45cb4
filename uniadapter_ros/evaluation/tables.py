"""The results as tables of text, for the terminal and the page."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from statistics import fmean
from typing import Any

from uniadapter_ros.evaluation import noise
from uniadapter_ros.evaluation.methods import BASELINE
from uniadapter_ros.evaluation.object_tables import object_tables
from uniadapter_ros.evaluation.wording import MISSING, Table, groups_of, share

Rows = Sequence[dict[str, Any]]


def tables(results: dict[str, Any]) -> dict[str, list[Table]]:
    """By subject. A table with no rows is left out."""
    subjects = {
        "accuracy": _accuracy(results),
        "objects": [*object_tables(results), _stability(results)],
        "classes": _classes(results),
        "confidence": [_calibration(results), _fitted(results), _outside(results)],
        "speed": [_speed(results)],
    }
    return {subject: [table for table in each if table.rows] for subject, each in subjects.items()}


def _accuracy(results: dict[str, Any]) -> Iterator[Table]:
    if not results["rows"]:
        return
    yield _overall(results)
    if len(results["rows"]) > len(results["methods"]):
        note = (
            "Each is the mean over the seeds, with the change from none in points and the counts of all runs."
        )
        yield _by_condition(results, "Accuracy in each condition and order", _accuracy_cell, note)
    if any(row["right"] != row["right_without_rejection"] for row in results["rows"]):
        note = "Here the best name counts, even where the label was unknown."
        yield _by_condition(results, "Accuracy without rejection", _unrejected_cell, note)


def _overall(results: dict[str, Any]) -> Table:
    rows = []
    for method, facts in results["methods"].items():
        overall = facts["overall"]
        rows.append([method, share(overall["right"], overall["answers"]), *_comparison(facts["over_none"])])
    sample = groups_of(results, results["methods"][BASELINE]["overall"]["groups"])
    note = (
        "The method none does not adapt, and changes are in points over it. Unknown counts as wrong. "
        f"Answers about one {results['grouped_by']} are not independent, so the samples are the {sample}."
    )
    if results["grouped_by"] == "object":
        note += " If several clouds show one object, the true intervals are wider."
    return Table(
        "Accuracy of each method",
        ["method", "right", "change", "95% interval", "finding"],
        rows,
        note,
    )


def _comparison(comparison: dict[str, Any] | None) -> list[str]:
    if comparison is None:
        return ["", "", ""]
    bounds = MISSING
    if comparison["finding"] not in (noise.TOO_FEW, noise.UNCHANGED):
        low, high = comparison["interval"]
        bounds = f"{low:+.1f} to {high:+.1f}"
    return [f"{comparison['change']:+.1f}", bounds, comparison["finding"]]


def _by_condition(results: dict[str, Any], title: str, cell: Callable[[Rows], str], note: str) -> Table:
    """`cell` writes one method's figure from its rows."""
    groups = defaultdict(list)
    for row in results["rows"]:
        groups[row["condition"], row["order"]].append(row)
    if len(groups) > 1:
        groups["mean", ""] = results["rows"]
    lines = []
    for names, rows in groups.items():
        cells = [cell([row for row in rows if row["method"] == method]) for method in results["methods"]]
        lines.append([*names, *cells])
    return Table(title, ["condition", "order", *results["methods"]], lines, note, names=2)


def _mean(rows: Rows, figure: str) -> float:
    return fmean(row[figure] for row in rows)


def _counts(rows: Rows, right: str) -> str:
    return f"({sum(row[right] for row in rows):,} of {sum(row['answers'] for row in rows):,})"


def _accuracy_cell(rows: Rows) -> str:
    change = "" if rows[0]["method"] == BASELINE else f" {_mean(rows, 'change'):+.1f}"
    return f"{_mean(rows, 'accuracy'):.1f}%{change} {_counts(rows, 'right')}"


def _unrejected_cell(rows: Rows) -> str:
    return f"{_mean(rows, 'accuracy_without_rejection'):.1f}% {_counts(rows, 'right_without_rejection')}"


def _classes(results: dict[str, Any]) -> Iterator[Table]:
    def worst_first(each: dict[str, Any]) -> tuple[bool, float, int]:
        return each["recall"] is None, each["recall"] or 0.0, -each["given"]

    if not results["rows"]:
        labels = results["methods"][results["adapter"]]["labels"]
        rows = [[label, f"{count:,}"] for label, count in labels.items()]
        yield Table(f"Labels given by {results['adapter']}", ["label", "detections"], rows)
        return
    yield Table(
        f"Each class under {results['adapter']}, worst first",
        ["class", "recall", "precision"],
        [
            [each["class"], share(each["right"], each["true"]), share(each["right"], each["given"])]
            for each in sorted(results["per_class"], key=worst_first)
        ],
        "Recall: how many of the class got its name. Precision: how many with that name were of the class.",
    )


def _stability(results: dict[str, Any]) -> Table:
    rows = [
        [method, share(facts["label_changes"], facts["repeated_sightings"])]
        for method, facts in results["methods"].items()
        if facts["repeated_sightings"]
    ]
    note = "How often an id had another label than when it was last seen."
    return Table("Stability of the labels", ["method", "label changes"], rows, note)


def _calibration(results: dict[str, Any]) -> Table:
    return _by_condition(
        results,
        "Expected calibration error",
        lambda rows: f"{_mean(rows, 'ece'):.3f}",
        "The mean gap between confidence and accuracy. 0 is ideal, and 0.1 is ten points.",
    )


def _fitted(results: dict[str, Any]) -> Table:
    rows = []
    for method, facts in results["methods"].items():
        if fitted := facts["fitted"]:
            threshold = "out of reach" if fitted["min_confidence"] is None else fitted["min_confidence"]
            shares = [f"{fitted['precision']:.0%}", f"{fitted['coverage']:.0%}"]
            rows.append([method, str(fitted["temperature"]), str(threshold), *shares])
    return Table(
        "Settings fitted to this data",
        ["method", "temperature", "min_confidence", "for precision", "still named"],
        rows,
        "They are fitted and scored on the same data, so expect less on new data.",
    )


def _outside(results: dict[str, Any]) -> Table:
    rows = []
    for method, facts in results["methods"].items():
        if outside := facts["outside_vocabulary"]:
            rejected = share(outside["rejected_count"], outside["count"])
            others = share(outside["others_rejected_count"], outside["others_count"])
            rows.append([method, rejected, others, f"{outside['auroc']:.2f}"])
    return Table(
        "Objects that are not in your classes",
        ["method", "called unknown", "others called unknown", "AUROC"],
        rows,
        "AUROC is the chance that such an object is less confident than another: 1 is ideal, 0.5 luck.",
    )


def _speed(results: dict[str, Any]) -> Table:
    return Table(
        "Milliseconds on this machine",
        ["stage", "median", "90% within", "99% within"],
        [[stage, *(f"{ms:.2f}" for ms in times.values())] for stage, times in results["latency_ms"].items()],
        "Prepare finds and cleans the objects. A method's time is for all else but the encoders.",
    )
