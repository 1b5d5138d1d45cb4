"""The results about physical objects and the object memory, as tables of text."""

from collections.abc import Iterator
from typing import Any

from uniadapter_ros.evaluation.wording import MISSING, Table, share


def object_tables(results: dict[str, Any]) -> Iterator[Table]:
    methods = results["methods"]
    summaries = {name: facts["physical_objects"] for name, facts in methods.items()}
    if all(summaries.values()):
        yield from _accuracy(results, summaries)
        yield _identity(summaries)
        yield _each_object(results)
    if remembered := methods[results["adapter"]]["remembered"]:
        yield Table(
            f"Objects remembered at the end, by label ({sum(remembered.values()):,} in all)",
            ["label", "objects"],
            [[label, f"{count:,}"] for label, count in remembered.items()],
        )


def _accuracy(results: dict[str, Any], summaries: dict[str, Any]) -> Iterator[Table]:
    rows = [
        [
            row["method"],
            share(row["right"], row["answers"]),
            share(summaries[row["method"]]["right"], summaries[row["method"]]["scored"]),
        ]
        for row in results["rows"]
    ]
    if rows:
        yield Table(
            "Single detections and physical objects",
            ["method", "detections right", "objects right"],
            rows,
            "A physical object counts once, however often it was seen, with its label at the end of the bag.",
        )


def _identity(summaries: dict[str, Any]) -> Table:
    columns = [_identity_figures(summary) for summary in summaries.values()]
    return Table(
        "Do objects keep their ids?",
        ["", *summaries],
        [[title, *(column[title] for column in columns)] for title in columns[0]],
        "One id an object is ideal. An object returns when it is seen again after more than track_timeout.",
    )


def _identity_figures(summary: dict[str, Any]) -> dict[str, str]:
    later = MISSING
    if summary["revisited"]:
        later = f"{summary['later_ids_an_object']:.2f} ({summary['revisited']:,} objects)"
    remembered = "no memory"
    without_truth = MISSING
    if summary["remembered"] is not None:
        ratio = summary["remembered"] / summary["count"]
        remembered = f"{ratio:.2f} ({summary['remembered']:,} for {summary['count']:,})"
        without_truth = f"{summary['remembered'] - summary['remembered_with_truth']:,}"
    return {
        "ids an object, whole bag": f"{summary['ids_an_object']:.2f} ({summary['count']:,} objects)",
        "ids an object, from its second visit on": later,
        "returns with an earlier id": share(summary["returns_recognised"], summary["returns"]),
        "ids that were on several objects": share(summary["ids_on_several"], summary["ids"]),
        "remembered objects for each true one": remembered,
        "remembered objects with no truth": without_truth,
    }


def _each_object(results: dict[str, Any]) -> Table:
    def worst_first(each: dict[str, Any]) -> tuple[bool, float]:
        return each["accuracy"] is None, each["accuracy"] or 0.0

    def row(each: dict[str, Any]) -> list[str]:
        accuracy = MISSING if each["accuracy"] is None else share(each["right"], each["sightings"])
        truth = each["truth"] or MISSING
        return [each["object"], truth, each["label"], each["id"], str(each["ids"]), accuracy]

    return Table(
        f"Each physical object under {results['adapter']}, worst first",
        ["true id", "truth", "final label", "main id", "ids", "detections right"],
        [row(each) for each in sorted(results["physical_objects"], key=worst_first)],
        "The main id is the one that it had most. object_results.csv has this table.",
        names=3,
    )
