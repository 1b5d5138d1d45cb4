"""Running the methods over a data set or a bag."""

import logging
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import numpy as np
from tqdm import tqdm

from uniadapter_ros.classifier import Classifier
from uniadapter_ros.encoders.embedding import Embedding
from uniadapter_ros.errors import CloudError
from uniadapter_ros.evaluation.census import Census
from uniadapter_ros.evaluation.datasets import Dataset
from uniadapter_ros.evaluation.identity import Identities
from uniadapter_ros.evaluation.methods import Bench
from uniadapter_ros.evaluation.metrics import Detail, Latency, Score
from uniadapter_ros.evaluation.orders import stream_order
from uniadapter_ros.evaluation.truth import Annotation, Truth
from uniadapter_ros.inputs.bags import Bag, Moment
from uniadapter_ros.inputs.frames import Frame
from uniadapter_ros.inputs.topics import Topics, lead_of
from uniadapter_ros.inputs.transforms import TransformTree
from uniadapter_ros.objects.observation import Observation
from uniadapter_ros.objects.scene import Scene, find_objects, lone_object
from uniadapter_ros.prediction import Prediction

PREDICTION_COLUMNS = ("frame", "object", "stamp", "id", "track", "label", "confidence", "x", "y", "z")
_STAGES = ("track", "adapt", "conclude")  # of a frame, without its encoders

_log = logging.getLogger(__name__)


@dataclass
class Outcome:
    """Everything that was measured. `scores` has one entry a seed under (condition, order, method)."""

    details: dict[str, Detail]
    scores: dict[tuple[str, str, str], list[Score]] = field(default_factory=dict)
    preparing: Latency = field(default_factory=Latency)
    problems: Counter[str] = field(default_factory=Counter)
    frames: int = 0
    refused: int = 0  # clouds
    remembered: dict[str, dict[str, str]] = field(default_factory=dict)  # labels by method and id
    identities: dict[str, dict[str, Any]] = field(default_factory=dict)  # summaries by method

    @classmethod
    def empty(cls, bench: Bench) -> "Outcome":
        return cls({method: Detail(bench.classes) for method in bench.methods})

    def note(self, problem: str) -> None:
        problem = problem if problem in self.problems or len(self.problems) < 20 else "other problems"
        self.problems[problem] += 1
        if self.problems[problem] == 1:
            _log.warning("%s", problem)


def run_dataset(
    bench: Bench,
    outcome: Outcome,
    condition: str,
    dataset: Dataset,
    orders: Sequence[str],
    seeds: Sequence[int],
    limit: int | None,
) -> None:
    """Encode up to `limit` objects, drawn at random, then stream them to each method in each order."""
    chosen = np.sort(np.random.default_rng(0).permutation(len(dataset.labels))[:limit])
    embedder = bench.fresh("none")
    observations: list[Observation] = []
    embeddings: list[list[Embedding]] = []
    labels = []
    for n in tqdm(chosen, f"{condition}: encoding", leave=False, disable=None):
        try:
            cloud = dataset.read(n)
            began = time.perf_counter()
            observations.append(lone_object(cloud, bench.settings))
        except CloudError as error:
            outcome.note(f"left out: {error}")
            continue
        outcome.preparing.add(time.perf_counter() - began)
        labels.append(dataset.labels[n])
        if len(observations) - len(embeddings) == bench.settings.batch_size:
            embeddings += embedder.embed(observations[len(embeddings) :])
    if not observations:
        raise CloudError(f"none of the clouds of {condition} could be read")
    embeddings += embedder.embed(observations[len(embeddings) :])
    numbers = np.unique(labels, return_inverse=True)[1]
    runs = [
        run for run in product(orders, bench.methods, seeds) if run[0] != "recorded" or run[2] == seeds[0]
    ]
    for order, method, seed in tqdm(runs, f"{condition}: adapting", leave=False, disable=None):
        classifier, detail, score = bench.fresh(method), outcome.details[method], Score()
        for place, n in enumerate(stream_order(order, numbers, seed).tolist()):
            began = time.perf_counter()
            (prediction,) = classifier.name([observations[n]], [embeddings[n]])
            detail.latency.add(time.perf_counter() - began)
            detail.add(prediction, labels[n], place, score)
        outcome.scores.setdefault((condition, order, method), []).append(score)


def run_bag(
    bench: Bench,
    outcome: Outcome,
    bag: Bag,
    topics: Topics,
    tree: TransformTree,
    truth: Truth | None,
    truth_field: str,
    instance_field: str,
    limit: int | None,
) -> Iterator[list[object]]:
    """Stream up to `limit` frames to each method, yielding the configured adapter's predictions as rows."""
    classifiers = {method: bench.fresh(method) for method in bench.methods}
    scores = {method: Score() for method in bench.methods}
    outcome.scores |= {(bag.path.name, "recorded", method): [score] for method, score in scores.items()}
    place = 0
    census = Census(bench.settings.track_timeout)
    identities = {method: Identities(bench.classes) for method in bench.methods}
    topic = topics[lead_of(topics)]
    with tqdm(total=bag.counts[topic], desc=topic, unit=" messages", leave=False, disable=None) as progress:
        for number, moment in enumerate(bag.moments(topics, bench.settings)):
            if number == limit:
                break
            progress.update(len(moment.clouds))
            began = time.perf_counter()
            scene = _scene_of(moment, tree, bench, truth_field, instance_field, outcome)
            if scene is None:
                continue
            outcome.preparing.add(time.perf_counter() - began)
            outcome.frames += 1
            if warning := scene.warning or scene.frame.warning:
                outcome.note(warning)
            recorded = moment.clouds[0].time
            annotations = (
                truth.annotate(number, recorded, scene) if truth else [Annotation()] * len(scene.objects)
            )
            visits = census.add((scene.frame.stamp or recorded) / 1e9, scene.objects, annotations)
            names = [annotation.name for annotation in annotations]
            if any(name and name.isdecimal() and name not in bench.classes for name in names):
                outcome.note("the truth holds class numbers that have no name: give them with --label-names")
            for method, classifier in classifiers.items():
                detail = outcome.details[method]
                predictions = classifier.follow(scene)
                detail.latency.add(sum(classifier.counters.seconds[stage][-1] for stage in _STAGES))
                for n, (prediction, name) in enumerate(zip(predictions, names, strict=True)):
                    detail.follow(prediction)
                    detail.add(prediction, name, place + n, scores[method])
                    if instance := annotations[n].instance:
                        identities[method].add(
                            instance, name or "", prediction.id, prediction.label, visits[n]
                        )
                    if method == bench.settings.adapter:
                        yield [number, n, *_row(prediction, scene.frame.stamp)]
            place += len(names)
    outcome.problems.update(bag.problems)
    _sum_up(outcome, classifiers, census, identities)


def _sum_up(
    outcome: Outcome, classifiers: dict[str, Classifier], census: Census, identities: dict[str, Identities]
) -> None:
    for method, classifier in classifiers.items():
        if classifier.memory.frame is not None:
            outcome.remembered[method] = {each.id: each.label for each in classifier.objects()}
    if doubt := census.doubt(fixed_frame=bool(outcome.remembered)):
        outcome.note(f"the truth's ids do not stay with physical objects, so those are not scored: {doubt}")
    elif census:
        outcome.identities = {m: each.summary(outcome.remembered.get(m)) for m, each in identities.items()}


def _with_instances(frame: Frame, moment: Moment, tree: TransformTree, bench: Bench, field: str) -> Frame:
    numbered, errors = replace(moment, transforms=[]).read(tree, bench.settings, field)
    if numbered is None or len(numbered.clouds) != len(frame.clouds):
        raise errors[0]
    pairs = zip(frame.clouds, numbered.clouds, strict=True)
    return replace(frame, clouds=[replace(cloud, instances=other.truth) for cloud, other in pairs])


def _scene_of(
    moment: Moment, tree: TransformTree, bench: Bench, truth_field: str, instance_field: str, outcome: Outcome
) -> Scene | None:
    frame, errors = moment.read(tree, bench.settings, truth_field)
    scene = None
    try:
        if frame and instance_field:
            frame = _with_instances(frame, moment, tree, bench, instance_field)
        scene = find_objects(frame, bench.settings) if frame else None
    except CloudError as error:
        errors.append(error)
    outcome.refused += len(errors)
    for refusal in errors:
        outcome.note(f"cloud refused: {refusal}")
    return scene


def _row(prediction: Prediction, stamp: int) -> list[object]:
    """The PREDICTION_COLUMNS from `stamp` on."""
    observation = prediction.observation
    return [
        f"{stamp // 10**9}.{stamp % 10**9:09}",
        observation.id or "",
        prediction.id,
        prediction.label,
        round(prediction.confidence, 4),
        *observation.centre.round(3).tolist(),
    ]
