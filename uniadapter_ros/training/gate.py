"""Fits the gate of `robust`: python -m uniadapter_ros.training.gate FOLDER...

The folders hold ENCODER_SHIFT.npz files of `embeddings`, `labels` and `class_embeddings`.
"""

import argparse
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from uniadapter_ros.adapters.base import LOGIT_SCALE
from uniadapter_ros.adapters.evidence import EVIDENCE
from uniadapter_ros.adapters.robust import GATE, RobustAdapter
from uniadapter_ros.support import storage
from uniadapter_ros.training.streams import Stream, random_stream

HIDDEN = 32
STREAMS = 1600
_KEPT = 120  # steps of each stream, so that short streams count as much as long ones


class Samples(NamedTuple):
    logits: Tensor  # [n, K], padded with very low values
    evidence: Tensor  # [n, E, K]
    statistics: Tensor  # [n, S]
    labels: Tensor  # [n]
    streams: Tensor  # [n]


def record(streams: list[Stream], kept: int, rng: np.random.Generator) -> Samples:
    """Run the cache over each stream. What it holds does not depend on the gate."""
    width = max(len(stream.class_embeddings) for stream in streams)
    rows = []
    for number, stream in enumerate(streams):
        adapter, padding = RobustAdapter(stream.class_embeddings), width - len(stream.class_embeddings)
        wanted = (rng.random(len(stream.labels)) * len(stream.labels) < kept) & (stream.labels >= 0)
        for vector, label, keep in zip(stream.embeddings, stream.labels, wanted, strict=True):
            cosines = adapter.cosines(vector)
            if (reading := adapter.learn(vector, cosines)) and keep:
                logits = np.pad(LOGIT_SCALE * (cosines - cosines.mean()), (0, padding), constant_values=-1e3)
                evidence = np.pad(
                    reading.evidence - reading.evidence.mean(1, keepdims=True), ((0, 0), (0, padding))
                )
                rows.append(
                    (
                        logits.astype("f4"),
                        evidence.astype("f4"),
                        reading.statistics.astype("f4"),
                        label,
                        number,
                    )
                )
    return Samples(*(torch.from_numpy(np.array(column)) for column in zip(*rows, strict=True)))


def _emphasis(samples: Samples) -> Tensor:
    """How often to draw each sample: most often from streams with much to lose and little to gain,
    where the encoder is already good and successive objects are of different classes."""

    def stream_mean(values: Tensor) -> Tensor:
        return (samples.streams.bincount(values.double()) / samples.streams.bincount().clamp(min=1))[
            samples.streams
        ]

    accuracy = stream_mean(samples.logits.argmax(1) == samples.labels)
    variety = stream_mean(samples.labels != samples.labels.roll(1))
    return 1 + 20 * (accuracy * variety) ** 4


def fit(
    samples: Samples,
    steps: int = 6000,
    without: tuple[str, ...] = (),
) -> storage.Arrays:
    """The gate's arrays. `without` switches kinds of evidence off, for ablation."""
    low, high = samples.statistics.quantile(torch.tensor([0.001, 0.999]), 0)
    mean, deviation = samples.statistics.mean(0), samples.statistics.std(0) + 1e-6
    inputs = (samples.statistics.clip(low, high) - mean) / deviation
    used = torch.tensor([name not in without for name in EVIDENCE] + [True])
    chances = _emphasis(samples)
    torch.manual_seed(0)
    hidden, output = nn.Linear(inputs.shape[1], HIDDEN), nn.Linear(HIDDEN, len(used))
    nn.init.zeros_(output.weight), nn.init.zeros_(output.bias)
    optimizer = torch.optim.AdamW([*hidden.parameters(), *output.parameters()], weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, steps)
    for batch in torch.multinomial(chances, steps * 512, replacement=True).view(steps, -1):
        # Noise keeps the gate from recognising a development encoder by its exact statistics.
        weights = (
            output(hidden(inputs[batch] + 0.15 * torch.randn(len(batch), inputs.shape[1])).tanh()) * used
        )
        logits, labels = samples.logits[batch], samples.labels[batch]
        scores = logits + (weights[:, :-1, None] * samples.evidence[batch]).sum(1)
        # Breaking a label that was right costs more than mending one that was wrong.
        stakes = torch.where(logits.argmax(1) == labels, 3.0, 1.0)
        sharpness = weights[:, -1:].exp()
        margin = scores.gather(1, labels[:, None])[:, 0] - scores.scatter(1, labels[:, None], -1e3).amax(1)
        errors = torch.sigmoid(-2 * margin * sharpness[:, 0].detach())
        loss = functional.cross_entropy(scores * sharpness, labels) + 4 * (stakes * errors).mean()
        optimizer.zero_grad()
        (loss + 0.01 * weights[:, :-1].square().sum(1).mean()).backward()
        optimizer.step()
        schedule.step()
    arrays = {"low": low, "high": high, "mean": mean, "deviation": deviation}
    arrays |= {"hidden": hidden.weight, "hidden_bias": hidden.bias}
    arrays |= {"output": output.weight * used[:, None], "output_bias": output.bias * used}
    return {name: tensor.detach().double().numpy() for name, tensor in arrays.items()}


def training_samples(files: list[Path], streams: int) -> Samples:
    """From this many random streams, shared evenly between the files' encoders."""
    by_encoder = groupby(sorted(files, key=lambda path: path.name), lambda path: path.name.partition("_")[0])
    encoders = [[Stream.load(path) for path in paths] for _, paths in by_encoder]
    rng = np.random.default_rng(0)
    return record([random_stream(encoders[n % len(encoders)], rng) for n in range(streams)], _KEPT, rng)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("embeddings", type=Path, nargs="+")
    parser.add_argument("--output", type=Path, default=GATE)
    parser.add_argument("--streams", type=int, default=STREAMS)
    args = parser.parse_args()
    storage.write(
        args.output,
        "gate",
        {},
        fit(
            training_samples(
                [file for folder in args.embeddings for file in folder.glob("*.npz")], args.streams
            )
        ),
    )


if __name__ == "__main__":
    main()
