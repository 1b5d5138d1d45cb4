"""`uniadapter evaluate`: from a source and options to results on disk."""

import filecmp
import json
import logging
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from uniadapter_ros.encoders.sources import split_encoders
from uniadapter_ros.errors import CloudError, SettingError, UniAdapterError
from uniadapter_ros.evaluation.corruptions import CLEAN, CORRUPTIONS
from uniadapter_ros.evaluation.datasets import Dataset, open_datasets
from uniadapter_ros.evaluation.identity import OBJECT_COLUMNS
from uniadapter_ros.evaluation.methods import METHODS, Bench
from uniadapter_ros.evaluation.orders import DRAWN_ORDERS, ORDERS
from uniadapter_ros.evaluation.report import write_report
from uniadapter_ros.evaluation.results import ROW_COLUMNS, summarise
from uniadapter_ros.evaluation.run import PREDICTION_COLUMNS, Outcome, run_bag, run_dataset
from uniadapter_ros.evaluation.truth import FieldTruth, InstanceFieldTruth, NumberedTruth, Truth
from uniadapter_ros.evaluation.truth_table import TableTruth
from uniadapter_ros.evaluation.truth_topic import TopicTruth
from uniadapter_ros.inputs.bag_topics import input_topics
from uniadapter_ros.inputs.bags import DETECTIONS, Bag, is_bag
from uniadapter_ros.inputs.topics import lead_of, named_in
from uniadapter_ros.inputs.transforms import TransformTree
from uniadapter_ros.objects.scene import lone_object
from uniadapter_ros.recognition.units import looks_normalised
from uniadapter_ros.settings import Settings
from uniadapter_ros.support.tables import write_table
from uniadapter_ros.vocabulary.class_lists import parse_label_names

_GLANCE = 20  # clouds that show whether a data set is normalised
_MOSTLY = 0.7

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Options:
    """The command's options; docs/evaluation.md describes them."""

    output: Path = Path("uniadapter-report")
    methods: Sequence[str] = ("none", "robust", "uni-adapter")
    corruptions: Sequence[str] = (CLEAN,)
    severity: int = 5
    orders: Sequence[str] = ("shuffled",)
    seeds: int = 3
    seed: int = 0
    limit: int | None = None
    topic: str | None = None
    tf: Sequence[str] = ()
    columns: Sequence[str] = ()
    truth: str | None = None
    truth_field: str = ""
    instance_field: str = ""
    label_names: Sequence[str] = ()
    cache: Path | None = None
    target_precision: float = 0.95


def evaluate(source: Path, given: Mapping[str, Any], options: Options) -> dict[str, Any]:
    """Run the methods, write the results and the report into `options.output`, and return the results."""
    if not 0 < options.target_precision <= 1:
        raise SettingError("--target-precision must lie between 0 and 1")
    names = parse_label_names(options.label_names)
    bench, outcome, files = (_bag if is_bag(source) else _datasets)(source, given, options, names)
    results = summarise(source, bench, outcome, options.target_precision)
    files |= {name: options.output / name for name in ("results.json", "results.csv", "report.html")}
    if objects := results["physical_objects"]:
        files["objects"] = options.output / "object_results.csv"
        write_table(files["objects"], OBJECT_COLUMNS, ([each[c] for c in OBJECT_COLUMNS] for each in objects))
    results["files"] = [str(path) for path in files.values()]
    files["results.json"].write_text(json.dumps(results, indent=1, ensure_ascii=False), "utf-8")
    write_table(
        files["results.csv"], ROW_COLUMNS, ([row[name] for name in ROW_COLUMNS] for row in results["rows"])
    )
    write_report(files["report.html"], results, outcome.details)
    return results


def choose(
    kind: str, wanted: Sequence[str], known: Sequence[str], everything: Sequence[str] | None = None
) -> list[str]:
    """Check names against those known, and expand `all`."""
    wanted = [name.casefold() for name in wanted]
    for name in wanted or [""]:
        if name not in (*known, "all"):
            raise SettingError(f"there is no {kind} '{name}': choose from {', '.join(known)}, or all")
    return list(
        dict.fromkeys(x for name in wanted for x in ((everything or known) if name == "all" else [name]))
    )


def _bench(given: Mapping[str, Any], options: Options) -> Bench:
    return Bench(given, choose("method", options.methods, list(METHODS)), options.output, options.cache)


def _has_bundle(given: Mapping[str, Any]) -> bool:
    return any(isinstance(entry, Path) for entry in split_encoders(Settings().updated(given).encoder))


def _datasets(
    source: Path, given: Mapping[str, Any], options: Options, names: Sequence[str]
) -> tuple[Bench, Outcome, dict[str, Path]]:
    datasets = open_datasets(source, Settings().updated(given), names, options.columns)
    if options.truth or options.truth_field or options.instance_field or options.topic or options.tf:
        raise SettingError(
            f"--topic, --tf, --truth and the field options are for bags, and {source} is a data set"
        )
    corruptions = choose("corruption", options.corruptions, [CLEAN, *CORRUPTIONS])
    orders = choose("order", options.orders, ORDERS, DRAWN_ORDERS)
    if "classes" not in given and not _has_bundle(given):
        given = {**given, "classes": datasets[0].vocabulary}
    if "use_size" not in given and _is_normalised(datasets[0]):
        _log.info("the data set is scaled to the unit sphere, so size is not used")
        given = {**given, "use_size": False}
    # Opened now, so that a missing file is reported before hours of work.
    conditions = {
        " ".join(filter(None, [dataset.name if len(datasets) > 1 else "", name])): dataset.corrupted(
            name, options.severity, options.seed
        )
        for dataset in datasets
        for name in corruptions
    }
    with closing(_bench(given, options)) as bench:
        outcome, seeds = Outcome.empty(bench), range(options.seed, options.seed + options.seeds)
        for condition, dataset in conditions.items():
            run_dataset(bench, outcome, condition, dataset, orders, seeds, options.limit)
    return bench, outcome, {}


def _is_normalised(dataset: Dataset) -> bool:
    """Judged on a few clouds before we corrupt them, since noise or a crop would hide it."""
    if dataset.published:
        return True  # the corruption benchmarks are
    verdicts = []
    for n in np.linspace(0, len(dataset.labels) - 1, _GLANCE).astype(int).tolist():
        with suppress(CloudError):  # it is reported when its turn comes
            verdicts.append(looks_normalised(lone_object(dataset.read(n), Settings())))
    return sum(verdicts) > _MOSTLY * len(verdicts)


def _bag(
    source: Path, given: Mapping[str, Any], options: Options, names: Sequence[str]
) -> tuple[Bench, Outcome, dict[str, Path]]:
    bag, tree = Bag(source, options.tf), TransformTree()
    if (list(options.corruptions), list(options.orders)) not in [
        ([CLEAN], ["shuffled"]),
        ([CLEAN], ["recorded"]),
    ]:
        raise SettingError(
            "--corruptions and --orders are for data sets; a bag is evaluated as it was recorded"
        )
    if not _has_bundle(given):  # which may name topics; otherwise a mistake is reported before models load
        input_topics(bag, named_in(Settings().updated(given)), options.topic)
    truth = _truth(bag, tree, options, Settings().updated(given))
    with closing(_bench(given, options)) as bench:
        topics = input_topics(bag, named_in(bench.settings), options.topic)
        if options.truth_field:
            listed = Settings().updated(given).classes if "classes" in given else ()
            truth = NumberedTruth(FieldTruth(), names or parse_label_names(listed) or bench.classes)
        elif truth and names:
            truth = NumberedTruth(truth, names)
        named = truth is not None
        if options.instance_field:
            truth = InstanceFieldTruth(truth)
        outcome = Outcome.empty(bench)
        path = _write_beside(
            options.output,
            run_bag(
                bench,
                outcome,
                bag,
                topics,
                tree,
                truth,
                options.truth_field,
                options.instance_field,
                options.limit,
            ),
        )
    if not outcome.frames or (outcome.refused and not outcome.details["none"].labels):
        raise UniAdapterError(f"{topics[lead_of(topics)]} has no usable frame. {' '.join(outcome.problems)}")
    if named and not outcome.details["none"].score.confidences.any():
        outcome.note("no object was matched to the truth: check its stamps, ids and frames")
    return bench, outcome, {"predictions": path}


def _truth(bag: Bag, tree: TransformTree, options: Options, settings: Settings) -> Truth | None:
    if options.truth and options.truth_field:
        raise SettingError("give --truth or --truth-field, not both")
    if options.truth and (Path(options.truth).is_file() or "." in Path(options.truth).name):
        return TableTruth(Path(options.truth))
    # Any other Detection3DArray topic may be a detector's output, which is no truth.
    named = [topic for topic, kind in bag.types.items() if kind == DETECTIONS and "truth" in topic]
    if wanted := options.truth or (named[0] if len(named) == 1 else None):
        return TopicTruth(bag, bag.topic_of(DETECTIONS, wanted, "--truth"), tree, settings.gravity_frame)
    return None


def _write_beside(folder: Path, rows: Iterable[Sequence[object]]) -> Path:
    """Write predictions.csv, under a new name if one is there that the user may have corrected."""
    draft = folder / ".predictions.csv"
    write_table(draft, PREDICTION_COLUMNS, rows)
    paths = (folder / ("predictions.csv" if n == 1 else f"predictions-{n}.csv") for n in count(1))
    return draft.replace(
        next(path for path in paths if not path.exists() or filecmp.cmp(path, draft, shallow=False))
    )
