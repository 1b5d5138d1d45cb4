"""`uniadapter evaluate`: from a source and options to results on disk."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from itertools import chain, product
from pathlib import Path
from typing import Any

import numpy as np

from uniadapter_ros.encoders.sources import split_encoders
from uniadapter_ros.errors import CloudError, SettingError, UniAdapterError
from uniadapter_ros.evaluation import bag_run, dataset_run
from uniadapter_ros.evaluation.bag_frames import BagFrames
from uniadapter_ros.evaluation.corruptions import CLEAN, CORRUPTIONS
from uniadapter_ros.evaluation.datasets import Dataset, open_datasets
from uniadapter_ros.evaluation.methods import BASELINE, METHODS, Bench
from uniadapter_ros.evaluation.options import Options
from uniadapter_ros.evaluation.orders import DRAWN_ORDERS, ORDERS
from uniadapter_ros.evaluation.outcome import Outcome
from uniadapter_ros.evaluation.outputs import Outputs
from uniadapter_ros.evaluation.results import summarise
from uniadapter_ros.evaluation.truth import FieldTruth, InstanceFieldTruth, NumberedTruth, Truth
from uniadapter_ros.evaluation.truth_table import TableTruth
from uniadapter_ros.evaluation.truth_topic import TopicTruth
from uniadapter_ros.evaluation.verdict import verdict
from uniadapter_ros.inputs.bag_topics import input_topics
from uniadapter_ros.inputs.bags import DETECTIONS, Bag, is_bag
from uniadapter_ros.inputs.topics import lead_of, named_in
from uniadapter_ros.inputs.transforms import TransformTree
from uniadapter_ros.objects.scene import lone_object
from uniadapter_ros.recognition.units import looks_normalised
from uniadapter_ros.settings import Settings
from uniadapter_ros.vocabulary.class_lists import parse_label_names

_GLANCE = 20  # clouds that show whether a data set is normalised
_MOSTLY = 0.7  # share of them that must look so

_log = logging.getLogger(__name__)


def evaluate(source: Path, given: Mapping[str, Any], options: Options) -> dict[str, Any]:
    """Run the methods, write the results and the report into `options.output`, and return the results."""
    if not 0 < options.target_precision <= 1:
        raise SettingError("--target-precision must lie between 0 and 1")
    outputs = Outputs(options.output)
    run = _run_bag if is_bag(source) else _run_datasets
    bench, outcome = run(source, given, options, outputs)
    results = summarise(source, bench, outcome, options.target_precision)
    results["verdict"] = verdict(results, given)
    outputs.write_results(results, outcome)
    return results


def choose(
    kind: str, wanted: Sequence[str], known: Sequence[str], everything: Sequence[str] | None = None
) -> list[str]:
    """Check names against those known, and expand `all`."""
    chosen: list[str] = []
    for name in map(str.casefold, wanted or [""]):
        if name == "all":
            chosen += everything or known
        elif name in known:
            chosen.append(name)
        else:
            raise SettingError(f"there is no {kind} '{name}': choose from {', '.join(known)}, or all")
    return list(dict.fromkeys(chosen))


def _bench(given: Mapping[str, Any], options: Options) -> Bench:
    return Bench(given, choose("method", options.methods, list(METHODS)), options.output, options.cache)


def _has_bundle(settings: Settings) -> bool:
    return any(isinstance(entry, Path) for entry in split_encoders(settings.encoder))


def _run_datasets(
    source: Path, given: Mapping[str, Any], options: Options, outputs: Outputs
) -> tuple[Bench, Outcome]:
    settings = Settings().updated(given)
    datasets = open_datasets(source, settings, parse_label_names(options.label_names), options.columns)
    if options.truth or options.truth_field or options.instance_field or options.topic or options.tf:
        raise SettingError(
            f"--topic, --tf, --truth, --truth-field and --instance-field are for bags, "
            f"and {source} is a data set"
        )
    conditions = _conditions(datasets, options)
    orders = choose("order", options.orders, ORDERS, DRAWN_ORDERS)
    if "classes" not in given and not _has_bundle(settings):
        given = {**given, "classes": datasets[0].vocabulary}
    if "use_size" not in given and _is_normalised(datasets[0]):
        _log.info("the data set is scaled to the unit sphere, so size is not used")
        given = {**given, "use_size": False}
    with closing(_bench(given, options)) as bench:
        outcome = Outcome(bench.methods, bench.classes)
        runs = [dataset_run.DatasetRun(bench, outcome, *condition) for condition in conditions.items()]
        mistakes = chain.from_iterable(run.mistakes(orders, options) for run in runs)
        outputs.write_mistakes(dataset_run.MISTAKE_COLUMNS, mistakes)
    return bench, outcome


def _conditions(datasets: Sequence[Dataset], options: Options) -> dict[str, Dataset]:
    """Each set under each corruption. All are opened now, so that a missing file is reported at once."""
    corruptions = choose("corruption", options.corruptions, [CLEAN, *CORRUPTIONS])
    conditions = {}
    for dataset, corruption in product(datasets, corruptions):
        title = f"{dataset.name} {corruption}" if len(datasets) > 1 else corruption
        conditions[title] = dataset.corrupted(corruption, options.severity, options.seed)
    return conditions


def _is_normalised(dataset: Dataset) -> bool:
    """Judged on a few clouds before we corrupt them, since noise or a crop would hide it."""
    if dataset.published:
        return True  # the corruption benchmarks are
    looks = []
    for number in np.linspace(0, len(dataset.labels) - 1, _GLANCE).astype(int).tolist():
        with suppress(CloudError):  # it is reported when its turn comes
            looks.append(looks_normalised(lone_object(dataset.read(number), Settings())))
    return looks.count(True) > _MOSTLY * len(looks)


def _run_bag(
    source: Path, given: Mapping[str, Any], options: Options, outputs: Outputs
) -> tuple[Bench, Outcome]:
    settings = Settings().updated(given)
    label_names = parse_label_names(options.label_names)
    bag = Bag(source, options.tf)
    tree = TransformTree()
    if list(options.corruptions) != [CLEAN] or list(options.orders) not in (["shuffled"], ["recorded"]):
        raise SettingError(
            "--corruptions and --orders are for data sets; a bag is evaluated as it was recorded"
        )
    if not _has_bundle(settings):  # which may name topics; otherwise a mistake is reported before models load
        input_topics(bag, named_in(settings), options.topic)
    names = _source_of_names(bag, tree, options, settings)
    with closing(_bench(given, options)) as bench:
        topics = input_topics(bag, named_in(bench.settings), options.topic)
        if options.truth_field and not label_names:
            typed = settings.classes if "classes" in given else ()
            label_names = parse_label_names(typed) or bench.classes
        if names and label_names:
            names = NumberedTruth(names, label_names)
        truth = InstanceFieldTruth(names) if options.instance_field else names
        outcome = Outcome(bench.methods, bench.classes)
        frames = BagFrames(bag, topics, tree, truth, bench.settings, options, outcome)
        run = bag_run.BagRun(bench, outcome, bag.path.name)
        with outputs.predictions() as keep:
            outputs.write_mistakes(bag_run.MISTAKE_COLUMNS, run.mistakes(frames, keep))
    baseline = outcome.details[BASELINE]
    if not outcome.frames or (outcome.refused and not baseline.labels):
        raise UniAdapterError(f"{topics[lead_of(topics)]} has no usable frame. {' '.join(outcome.problems)}")
    if names and not baseline.confusion:
        outcome.note("no object was matched to the truth: check its stamps, ids and frames")
    return bench, outcome


def _source_of_names(bag: Bag, tree: TransformTree, options: Options, settings: Settings) -> Truth | None:
    if options.truth and options.truth_field:
        raise SettingError("give --truth or --truth-field, not both")
    if options.truth_field:
        return FieldTruth()
    if options.truth and (Path(options.truth).is_file() or "." in Path(options.truth).name):
        return TableTruth(Path(options.truth))
    # Any other Detection3DArray topic may be a detector's output, which is no truth.
    likely = [topic for topic, kind in bag.types.items() if kind == DETECTIONS and "truth" in topic]
    if not options.truth and len(likely) != 1:
        return None
    topic = bag.topic_of(DETECTIONS, options.truth or likely[0], "--truth")
    return TopicTruth(bag, topic, tree, settings.gravity_frame)
