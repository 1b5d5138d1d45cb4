"""An evaluation's outcome as plain data: the content of results.json."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import Any

from uniadapter_ros.evaluation.confusion import per_class
from uniadapter_ros.evaluation.methods import BASELINE, Bench
from uniadapter_ros.evaluation.metrics import interval, percent
from uniadapter_ros.evaluation.outcome import Outcome

ROW_COLUMNS = (
    "condition",
    "order",
    "method",
    "objects",
    "accuracy",
    "accuracy_interval",
    "change",
    "change_interval",
    "ece",
    "accuracy_without_rejection",
    "right",
    "right_without_rejection",
    "answers",
)


def summarise(source: Path, bench: Bench, outcome: Outcome, precision: float) -> dict[str, Any]:
    """Accuracies are in percent, and changes in points over the baseline."""
    adapter = bench.settings.adapter
    confusion = outcome.details[adapter].confusion
    return {
        "source": source.resolve().name,
        "encoder": bench.description,
        "fingerprint": "+".join(encoder.fingerprint for encoder in bench.encoders),
        "classes": bench.classes,
        "adapter": adapter,
        "frames": outcome.frames,
        "rows": list(_rows(outcome)),
        "grouped_by": outcome.grouped_by,
        "methods": {method: _method(method, outcome, precision) for method in bench.methods},
        "per_class": per_class(confusion),
        "confusion": [
            {"truth": truth, "label": label, "count": count}
            for (truth, label), count in confusion.most_common()
        ],
        "physical_objects": outcome.identities.get(adapter, {}).get("objects", []),
        "latency_ms": _latencies(bench, outcome),
        "problems": dict(outcome.problems),
    }


def _rows(outcome: Outcome) -> Iterator[dict[str, Any]]:
    """Means and intervals are over the seeds, and the last three counts are sums over them."""
    for case, every_score in outcome.scores.items():
        pairs = zip(every_score, outcome.scores[case._replace(method=BASELINE)], strict=True)
        changes = [score.accuracy - baseline.accuracy for score, baseline in pairs if score.count]
        scores = [score for score in every_score if score.count]
        if not scores:
            continue
        accuracies = [score.accuracy for score in scores]
        yield {
            **case._asdict(),
            "objects": scores[0].count,
            "accuracy": fmean(accuracies),
            "accuracy_interval": interval(accuracies),
            "change": fmean(changes),
            "change_interval": interval(changes),
            "ece": fmean(score.calibration_error for score in scores),
            "accuracy_without_rejection": fmean(score.accuracy_without_rejection for score in scores),
            "right": sum(score.right for score in scores),
            "right_without_rejection": sum(score.right_without_rejection for score in scores),
            "answers": sum(score.count for score in scores),
        }


def _method(method: str, outcome: Outcome, precision: float) -> dict[str, Any]:
    detail = outcome.details[method]
    groups = outcome.groups[method]
    facts = {
        "labels": dict(detail.labels.most_common()),
        "label_changes": detail.stability.changes,
        "repeated_sightings": detail.stability.sightings,
        "label_changes_per_100": percent(detail.stability.changes, detail.stability.sightings),
        "outside_vocabulary": detail.score.outside_vocabulary(),
        "fitted": detail.fitting.fitted(precision, detail.score),
        "overall": None,
        "over_none": None,
        "remembered": None,
        "physical_objects": None,
    }
    if groups:
        facts["overall"] = groups.accuracy()
    if groups and method != BASELINE:
        facts["over_none"] = groups.change_over(outcome.groups[BASELINE])
    if method in outcome.remembered:
        facts["remembered"] = dict(Counter(outcome.remembered[method].values()).most_common())
    if summary := outcome.identities.get(method):
        facts["physical_objects"] = {key: value for key, value in summary.items() if key != "objects"}
    return facts


def _latencies(bench: Bench, outcome: Outcome) -> dict[str, dict[str, float]]:
    unit = "frame" if outcome.frames else "object"
    latencies = {f"prepare, per {unit}": outcome.preparing}
    for encoder in bench.encoders:
        which = f" with {encoder.model.name}" if len(bench.encoders) > 1 else ""
        latencies[f"encode{which}, per object"] = encoder.latency
    for method, detail in outcome.details.items():
        latencies[f"{method}, per {unit}"] = detail.latency
    return {stage: times for stage, latency in latencies.items() if (times := latency.percentiles())}
