"""Fits the gate of `robust`: python -m uniadapter_ros.training.gate FOLDER...

The folders hold FAMILY_SHIFT.npz files of `embeddings`, `labels` and `class_embeddings`.
"""

import argparse
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from uniadapter_ros.adapters.base import LOGIT_SCALE
from uniadapter_ros.adapters.evidence import CANDIDATES, STATISTICS, Reading
from uniadapter_ros.adapters.gate import GATE, Gate
from uniadapter_ros.adapters.robust import RobustAdapter
from uniadapter_ros.training.days import Day, random_day
from uniadapter_ros.training.output import parse_with_output
from uniadapter_ros.training.streams import OUTSIDE, Stream

DAYS = 6000
STEPS = 14000
HIDDEN = 48
KEPT = 80  # steps of each day, so that short days count as much as long ones
_DOUBT = 24  # hidden units of the calibration
_BATCH = 256
_ABSENT = -1e3  # the logit of a class that is only padding
_INPUT_NOISE = 0.1  # keeps the gate from recognising a development encoder by its exact statistics
_BREAKING = 1.1  # what breaking a right label costs, where mending a wrong one gains 1
_BREAKING_A_NEWCOMER = 3.0
_BREAKING_A_NEWCOMER_AFTER_LESSONS = 5.0  # which are rarer, and more tempting
_SIZE = 0.002  # the weight of the corrections' squares in the loss
_LESSONS = STATISTICS.index("log_lessons")
_ERRORS = 4.0  # the weight of wrong labels in the loss, beside cross-entropy


class Samples(NamedTuple):
    """Readings of the cache. The encoder's own choice is the first candidate."""

    logits: Tensor  # [n, C + 1] the candidates', then the log-sum-exp of all other classes'
    evidence: Tensor  # [n, C, E]
    statistics: Tensor  # [n, S]
    paper_scores: Tensor  # [n, C]
    labels: Tensor  # [n] the true candidate, or C
    is_newcomer: Tensor  # [n]
    days: Tensor  # [n]

    def select(self, rows: Tensor) -> "Samples":
        return Samples(*(column[rows] for column in self))


def _readings(
    day: Day, kept: int, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, Reading, int, bool]]:
    """Cosines, the reading, the label, and whether of a newcomer. The cache does not depend on the gate."""
    stream = day.stream
    adapter = RobustAdapter(stream.class_embeddings)
    wanted = (rng.random(len(stream)) * len(stream) < kept) & (stream.labels != OUTSIDE)
    for vector, label, opinion, keep in zip(
        stream.embeddings, stream.labels, day.opinions, wanted, strict=True
    ):
        cosines = adapter.cosines(vector)
        placement = adapter.place(vector)
        if placement and keep:
            yield cosines, adapter.read(placement, cosines), label, False
        adapter.take(vector, cosines, placement)
        if opinion.any():
            adapter.teach(vector, opinion)
    for vector, label in zip(day.newcomers.embeddings, day.newcomers.labels, strict=True):
        if placement := adapter.place(vector):
            cosines = adapter.cosines(vector)
            yield cosines, adapter.read(placement, cosines), label, True


def record(days: Iterable[Day], kept: int, rng: np.random.Generator) -> Samples:
    """About `kept` steps of each day, and its newcomers."""
    rows = []
    for number, day in enumerate(days):
        for cosines, reading, label, is_newcomer in _readings(day, kept, rng):
            count = len(reading.candidates)
            every = LOGIT_SCALE * (cosines - cosines.max())
            logits = np.full(CANDIDATES + 1, _ABSENT, np.float32)
            logits[:count] = every[reading.candidates]
            every[reading.candidates] = _ABSENT
            logits[-1] = np.logaddexp.reduce(every)
            # Padding repeats the last candidate, which changes no maximum or minimum over them.
            padded = np.minimum(np.arange(CANDIDATES), count - 1)
            inputs = reading.evidence[padded], reading.statistics, reading.paper_scores[padded]
            place = [*reading.candidates, label].index(label)
            rows.append((logits, *inputs, place, is_newcomer, number))
    return Samples(*(torch.from_numpy(np.array(column)) for column in zip(*rows, strict=True)))


class Network(nn.Module):
    """`adapters.gate.Gate`, on batches and with gradients."""

    evidence_range: Tensor
    statistics_range: Tensor

    def __init__(self, samples: Samples) -> None:
        super().__init__()
        self.register_buffer("evidence_range", _range(samples.evidence.flatten(0, 1)))
        self.register_buffer("statistics_range", _range(samples.statistics))
        self.evidence = nn.Linear(samples.evidence.shape[-1], HIDDEN)
        self.statistics = nn.Linear(samples.statistics.shape[-1], HIDDEN)
        self.choice = nn.Linear(samples.evidence.shape[-1], HIDDEN)
        self.own = nn.Linear(HIDDEN, HIDDEN)
        self.rivals = nn.Linear(HIDDEN, HIDDEN)
        self.weights = nn.Linear(HIDDEN, samples.evidence.shape[-1])
        self.correction = nn.Linear(HIDDEN, 1)
        self.sharpness = nn.Linear(HIDDEN, 1)  # stands in for the calibration while the labels are fitted
        self.doubt = nn.Linear(samples.statistics.shape[-1] + samples.evidence.shape[-1] + HIDDEN + 1, _DOUBT)
        self.calibration = nn.Linear(_DOUBT, 1)
        for output in (self.weights, self.correction, self.sharpness, self.calibration):
            nn.init.zeros_(output.weight)
            nn.init.zeros_(output.bias)

    def forward(self, samples: Samples, labelling: bool = False) -> tuple[Tensor, Tensor]:
        """[n, C + 1] corrections of the logits, and the [n, 1] factor that calibrates the result."""
        evidence = _standardised(samples.evidence, self.evidence_range)
        statistics = _standardised(samples.statistics, self.statistics_range)
        if self.training:
            statistics = statistics + _INPUT_NOISE * torch.randn_like(statistics)
        context = (self.statistics(statistics) + self.choice(evidence[:, 0]))[:, None]
        first = (self.evidence(evidence) + context).relu()
        second = (self.own(first) + self.rivals(first.amax(1, keepdim=True))).relu()
        corrections = self.correction(second)[..., 0] + (evidence * self.weights(context.tanh())).sum(-1)
        if not labelling:
            corrections = corrections + samples.paper_scores
        corrections = torch.cat([corrections, corrections.amin(1, keepdim=True)], 1)
        if labelling:
            return corrections, self.sharpness(second.amax(1)).tanh().exp()
        confidence = (samples.logits + corrections).softmax(1)[:, :CANDIDATES].amax(1, keepdim=True)
        summary = torch.cat([statistics, evidence[:, 0], second.amax(1), confidence], 1)
        return corrections, self.calibration(self.doubt(summary).relu()).tanh().exp()

    def gate(self) -> Gate:
        return Gate({name: tensor.numpy() for name, tensor in self.state_dict().items()})


def _range(values: Tensor) -> Tensor:
    """[4, columns]: the bounds past which the gate has seen nothing, the mean and the deviation."""
    some = values[:: len(values) // 100_000 + 1]
    low, high = some.quantile(torch.tensor([0.0005, 0.9995]), 0)
    return torch.stack([low, high, some.mean(0), some.std(0) + 1e-3])


def _standardised(values: Tensor, bounds: Tensor) -> Tensor:
    low, high, mean, deviation = bounds
    return (values.clamp(low, high) - mean) / deviation


def _labelling_loss(network: Network, batch: Samples) -> Tensor:
    corrections, sharpness = network(batch, labelling=True)
    scores = batch.logits + corrections
    truth = batch.labels[:, None]
    rivals = scores.scatter(1, truth, _ABSENT)[:, :CANDIDATES].amax(1)
    errors = torch.sigmoid(2 * (rivals - scores.gather(1, truth)[:, 0])) * (batch.labels < CANDIDATES)
    was_taught = batch.statistics[:, _LESSONS] > 0
    breaking = torch.where(was_taught, _BREAKING_A_NEWCOMER_AFTER_LESSONS, _BREAKING_A_NEWCOMER)
    breaking = torch.where(batch.is_newcomer, breaking, _BREAKING)
    stakes = torch.where(batch.labels == 0, breaking, 1.0)
    size = (corrections - corrections[:, :1]).square().mean()
    surprise = functional.cross_entropy(scores * sharpness, batch.labels)
    return surprise + _ERRORS * (stakes * errors).mean() + _SIZE * size


def _calibration_loss(network: Network, batch: Samples) -> Tensor:
    """The loss of the label's own probability, since that is what `min_confidence` acts on."""
    corrections, sharpness = network(batch)
    confidence, chosen = ((batch.logits + corrections) * sharpness).softmax(1)[:, :CANDIDATES].max(1)
    return functional.binary_cross_entropy(confidence.clamp(1e-4, 1 - 1e-4), (chosen == batch.labels).float())


def _emphasis(samples: Samples) -> Tensor:
    """How often to draw each sample: most often from days with much to lose and little to gain."""
    groups = 2 * samples.days + samples.is_newcomer
    accuracy = groups.bincount((samples.labels == 0).double()) / groups.bincount().clamp(min=1)
    return 1 + 2 * accuracy[groups] ** 4


def fit(samples: Samples, steps: int = STEPS) -> Network:
    """First the labels; then, with the paper's score added, the calibration."""
    torch.manual_seed(0)
    network = Network(samples)
    _descend(network, _labelling_loss, samples, steps)
    return calibrated(network, samples, steps // 2)


def calibrated(network: Network, samples: Samples, steps: int) -> Network:
    """Fit the factor on the scores, which changes no label."""
    network.requires_grad_(False)
    network.doubt.requires_grad_(True)
    network.calibration.requires_grad_(True)
    _descend(network.eval(), _calibration_loss, samples, steps)
    return network


def _descend(
    network: Network, loss: Callable[[Network, Samples], Tensor], samples: Samples, steps: int
) -> None:
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.1, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 6e-3, steps)
    for rows in torch.multinomial(_emphasis(samples), steps * _BATCH, replacement=True).view(steps, -1):
        optimizer.zero_grad()
        loss(network, samples.select(rows)).backward()
        optimizer.step()
        schedule.step()


def family_of(path: Path) -> str:
    return path.name.partition("_")[0]


def training_samples(files: Sequence[Path], days: int) -> tuple[Samples, np.ndarray]:
    """The samples of random days, and each day's family. A family of more objects gets more days."""
    families: dict[str, list[Stream]] = {}
    for path in sorted(files, key=lambda path: path.name):
        families.setdefault(family_of(path), []).append(Stream.load(path))
    sizes = np.array([sum(map(len, family)) for family in families.values()]) ** 0.3
    rng = np.random.default_rng(0)
    drawn = rng.choice(list(families), days, p=sizes / sizes.sum())
    return record((random_day(families[name], rng) for name in drawn), KEPT, rng), drawn


def fitted_gate(files: Sequence[Path], days: int, without: Sequence[str]) -> Gate:
    """The gate for this many random days, less those of the families in `without`."""
    samples, families = training_samples(files, days)
    used = torch.from_numpy(~np.isin(families, without))
    return fit(samples.select(used[samples.days])).gate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("embeddings", type=Path, nargs="+")
    parser.add_argument("--days", type=int, default=DAYS)
    parser.add_argument("--without", nargs="+", default=[], help="families to leave out, to try it on them")
    args = parse_with_output(parser, GATE)
    files = [file for folder in args.embeddings for file in folder.glob("*.npz")]
    fitted_gate(files, args.days, args.without).write(args.output)


if __name__ == "__main__":
    main()
