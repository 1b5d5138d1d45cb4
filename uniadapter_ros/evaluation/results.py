"""An evaluation's outcome as plain data, and as a table."""

from collections import Counter
from pathlib import Path
from statistics import fmean
from typing import Any

from uniadapter_ros.evaluation.methods import Bench
from uniadapter_ros.evaluation.metrics import interval
from uniadapter_ros.evaluation.object_tables import object_tables
from uniadapter_ros.evaluation.run import Outcome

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
    "answers",
)


def summarise(source: Path, bench: Bench, outcome: Outcome, precision: float) -> dict[str, Any]:
    """Accuracies are in percent, and changes in points over `none` with the same seed."""
    rows = []
    for (condition, order, method), scores in outcome.scores.items():
        baselines = outcome.scores[condition, order, "none"]
        pairs = [(score, baseline) for score, baseline in zip(scores, baselines, strict=True) if score.count]
        if pairs:
            accuracies, changes = [s.accuracy for s, _ in pairs], [s.accuracy - b.accuracy for s, b in pairs]
            figures = fmean(accuracies), interval(accuracies), fmean(changes), interval(changes)
            ece = fmean(s.calibration_error for s, _ in pairs)
            unrejected = fmean(s.accuracy_without_rejection for s, _ in pairs)
            row = (
                condition,
                order,
                method,
                pairs[0][0].count,
                *figures,
                ece,
                unrejected,
                sum(int(s.bins[1].sum()) for s in scores),
                sum(s.count for s in scores),
            )
            rows.append(dict(zip(ROW_COLUMNS, row, strict=True)))
    methods = {
        method: {
            "labels": dict(detail.labels.most_common()),
            "label_changes_per_100": 100 * detail.changes / detail.sightings if detail.sightings else None,
            "outside_vocabulary": detail.score.strangers(),
            "fitted": detail.fitted(precision),
            "remembered": dict(Counter(outcome.remembered[method].values()).most_common())
            if method in outcome.remembered
            else None,
            "physical_objects": {
                k: v for k, v in outcome.identities.get(method, {}).items() if k != "objects"
            }
            or None,
        }
        for method, detail in outcome.details.items()
    }
    unit = "frame" if outcome.frames else "object"
    latencies = {f"prepare, per {unit}": outcome.preparing}
    for encoder in bench.encoders:
        which = f" with {encoder.model.name}" if len(bench.encoders) > 1 else ""
        latencies[f"encode{which}, per object"] = encoder.latency
    latencies |= {f"{method}, per {unit}": detail.latency for method, detail in outcome.details.items()}
    return {
        "source": source.resolve().name,
        "encoder": bench.description,
        "fingerprint": "+".join(encoder.fingerprint for encoder in bench.encoders),
        "classes": bench.classes,
        "adapter": bench.settings.adapter,
        "frames": outcome.frames,
        "rows": rows,
        "methods": methods,
        "physical_objects": outcome.identities.get(bench.settings.adapter, {}).get("objects", []),
        "latency_ms": {
            stage: values for stage, latency in latencies.items() if (values := latency.percentiles())
        },
        "problems": dict(outcome.problems),
    }


def tables(results: dict[str, Any]) -> dict[str, list[list[str]]]:
    """Titled tables of text, each with a header row, for the terminal and the report."""
    methods, rows = results["methods"], results["rows"]
    found: dict[str, list[list[str]]] = {}
    if rows:
        found["Accuracy in %, and change over none (95% interval over seeds)"] = _by_condition(
            rows, list(methods), "accuracy"
        )
        found["Accuracy in % without rejection: the best name, even where the label is unknown"] = (
            _by_condition(rows, list(methods), "accuracy_without_rejection")
        )
        found["Expected calibration error"] = _by_condition(rows, list(methods), "ece")
    found |= {table.title: [table.header, *table.rows] for table in object_tables(results)}
    for title, name, header, line in _PER_METHOD:
        if lines := [
            [method, *line(facts[name])] for method, facts in methods.items() if facts[name] is not None
        ]:
            found[title] = [["method", *header], *lines]
    if not rows:
        labels = methods[results["adapter"]]["labels"]
        found[f"Labels given by {results['adapter']}"] = [
            ["label", "objects"],
            *([name, str(n)] for name, n in labels.items()),
        ]
    latencies = [
        [stage, *(f"{ms:.2f}" for ms in values.values())] for stage, values in results["latency_ms"].items()
    ]
    return found | {"Latency in ms": [["stage", "p50", "p90", "p99"], *latencies]}


_PER_METHOD: list[tuple[str, str, list[str], Any]] = [
    ("Stability", "label_changes_per_100", ["label changes per 100 sightings"], lambda rate: [f"{rate:.2f}"]),
    (
        "Objects outside the vocabulary",
        "outside_vocabulary",
        ["objects", "AUROC of confidence", "called unknown", "others called unknown"],
        lambda x: [
            str(x["count"]),
            f"{x['auroc']:.2f}",
            f"{x['rejected']:.0f}%",
            f"{x['others_rejected']:.0f}%",
        ],
    ),
    (
        "Settings fitted to this data",
        "fitted",
        ["temperature", "min_confidence", "for precision", "objects still named"],
        lambda x: [
            str(x["temperature"]),
            str(x["min_confidence"] or "out of reach"),
            f"{x['precision']:.0%}",
            f"{x['coverage']:.0%}",
        ],
    ),
]


def _by_condition(rows: list[dict[str, Any]], methods: list[str], figure: str) -> list[list[str]]:
    def cell(group: list[dict[str, Any]]) -> str:
        mean = fmean(row[figure] for row in group)
        if figure == "ece":
            return f"{mean:.3f}"
        if figure != "accuracy" or group[0]["method"] == "none":
            return f"{mean:.1f}"
        spread = group[0]["change_interval"] if len(group) == 1 else None
        change = f"{fmean(row['change'] for row in group):+.1f}"
        return f"{mean:.1f} ({change})" if spread is None else f"{mean:.1f} ({change} ±{spread:.1f})"

    streams = {
        key: [r for r in rows if (r["condition"], r["order"]) == key]
        for key in ((r["condition"], r["order"]) for r in rows)
    }
    if len(streams) > 1:
        streams["mean", ""] = rows
    lines = [
        [*key, *(cell([r for r in group if r["method"] == method]) for method in methods)]
        for key, group in streams.items()
    ]
    return [["condition", "order", *methods], *lines]
