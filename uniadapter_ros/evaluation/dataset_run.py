"""Running the methods over a data set."""

import time
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from uniadapter_ros.encoders.embedding import Embedding
from uniadapter_ros.errors import CloudError
from uniadapter_ros.evaluation.datasets import Dataset
from uniadapter_ros.evaluation.methods import BASELINE, Bench
from uniadapter_ros.evaluation.options import Options
from uniadapter_ros.evaluation.orders import stream_order
from uniadapter_ros.evaluation.outcome import Case, Outcome
from uniadapter_ros.objects.observation import Observation
from uniadapter_ros.objects.scene import lone_object

MISTAKE_COLUMNS = ("file", "index", "condition", "order", "seed", "truth", "label", "confidence")


class _Item(NamedTuple):
    number: int  # in the data set
    observation: Observation
    embeddings: list[Embedding]


class DatasetRun:
    """One data set, clean or under one corruption."""

    def __init__(self, bench: Bench, outcome: Outcome, condition: str, dataset: Dataset) -> None:
        self._bench = bench
        self._outcome = outcome
        self._condition = condition
        self._dataset = dataset

    def mistakes(self, orders: Sequence[str], options: Options) -> Iterator[list[object]]:
        """Show the objects to each method in each order, yielding the configured adapter's mistakes."""
        if self._dataset.instances:
            self._outcome.grouped_by = "physical object"
        items = self._encode(options.limit)
        labels = [self._dataset.labels[item.number] for item in items]
        _, class_numbers = np.unique(labels, return_inverse=True)
        seeds = range(options.seed, options.seed + options.seeds)
        runs = [
            (order, method, seed)
            for order, method, seed in product(orders, self._bench.methods, seeds)
            if order != "recorded" or seed == options.seed
        ]
        for order, method, seed in tqdm(runs, f"{self._condition}: adapting", leave=False, disable=None):
            ordered = [items[n] for n in stream_order(order, class_numbers, seed).tolist()]
            yield from self._run(Case(self._condition, order, method), seed, ordered)

    def _encode(self, limit: int | None) -> list[_Item]:
        """Up to `limit` objects, drawn at random."""
        embedder = self._bench.fresh(BASELINE)
        items: list[_Item] = []
        for batch in self._batches(limit):
            embeddings = embedder.embed(list(batch.values()))
            items += map(_Item, batch, batch.values(), embeddings)
        if not items:
            raise CloudError(f"none of the clouds of {self._condition} could be read")
        return items

    def _batches(self, limit: int | None) -> Iterator[dict[int, Observation]]:
        settings = self._bench.settings
        chosen = np.sort(np.random.default_rng(0).permutation(len(self._dataset.labels))[:limit])
        batch = {}
        for number in tqdm(chosen.tolist(), f"{self._condition}: encoding", leave=False, disable=None):
            try:
                cloud = self._dataset.read(number)
                began = time.perf_counter()
                batch[number] = lone_object(cloud, settings)
            except CloudError as error:
                self._outcome.note(f"left out: {error}")
                continue
            self._outcome.preparing.add(time.perf_counter() - began)
            if len(batch) == settings.batch_size:
                yield batch
                batch = {}
        yield batch

    def _run(self, case: Case, seed: int, items: Sequence[_Item]) -> Iterator[list[object]]:
        outcome = self._outcome
        classifier = self._bench.fresh(case.method)
        outcome.start(case)
        for place, item in enumerate(items):
            began = time.perf_counter()
            (prediction,) = classifier.name([item.observation], [item.embeddings])
            outcome.details[case.method].latency.add(time.perf_counter() - began)
            name = self._dataset.labels[item.number]
            outcome.add(case, prediction, name, place)
            truth = outcome.listed(name)
            if truth is None:
                continue
            right = prediction.label == truth
            outcome.groups[case.method].add(self._dataset.physical_object(item.number), right)
            if not right and case.method == self._bench.settings.adapter:
                file, index = self._dataset.origin(item.number)
                outcome.mistakes.add(prediction, truth, [file or f"index {index}", case.condition])
                answer = [truth, prediction.label, round(prediction.confidence, 4)]
                yield [file, index, case.condition, case.order, seed, *answer]
