"""Accuracy on real sensors, and what each kind of evidence adds: python -m benchmarks.real DATA [STORE]

STORE is a file that keeps the embeddings for a rerun. One view an object; `unknown` counts as wrong.
"""

import argparse
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from benchmarks.real_sets import RealSet, real_sets
from uniadapter_ros import Classifier
from uniadapter_ros.encoders import load_at_once, load_encoder
from uniadapter_ros.encoders.base import Encoder
from uniadapter_ros.evaluation.metrics import Score
from uniadapter_ros.evaluation.stored import EmbeddingStore, StoredEncoder
from uniadapter_ros.support.printing import print_table
from uniadapter_ros.vocabulary.class_lists import parse_classes

_PLAIN = {"use_size": False, "reject_unknown": False}


def score(real: RealSet, classifier: Classifier) -> Score:
    listed = {spec.key: spec.name for spec in parse_classes(real.classes)}
    predictions = classifier.classify(observation for observation, _ in real.objects)
    result = Score()
    for prediction, (_, name) in zip(predictions, real.objects, strict=True):
        result.add(prediction, listed.get(name))
    return result


def percent(result: Score) -> float:
    """The share named rightly; in a set of strangers, the share called unknown."""
    return result.accuracy if result.count else 100 * result.rejected[1] / result.confidences[1].sum()


def add_arguments(parser: argparse.ArgumentParser) -> argparse.ArgumentParser:
    parser.add_argument("data", type=Path)
    parser.add_argument("store", type=Path, nargs="?")
    return parser


@contextmanager
def stored_image_model(model: Encoder, store: Path | None) -> Iterator[Encoder]:
    """One that sees each object only once."""
    with (
        tempfile.TemporaryDirectory() as scratch,
        closing(EmbeddingStore(store or Path(scratch, "embeddings.sqlite"))) as embeddings,
    ):
        yield StoredEncoder(model, embeddings, parts=False)


def main(data: Path, image: Encoder) -> None:
    (lead,), _ = load_at_once({})
    variants: dict[str, tuple[list[Encoder], dict[str, Any]]] = {
        "no rejection": ([lead, image], {"reject_unknown": False}),
        "no adapter": ([lead, image], {"adapter": "none"}),
        "no size": ([lead, image], {"use_size": False}),
        "no builtin": ([image], {}),
        "no image model": ([lead], {}),
        "builtin alone": ([lead], _PLAIN),
        "image model alone": ([image], _PLAIN),
    }
    rows = [["set", "objects", "classes", "default", "ECE", *variants]]
    pooled = Score()
    for real in real_sets(data):
        default = score(real, Classifier([lead, image], classes=real.classes))
        others = [
            score(real, Classifier(encoders, classes=real.classes, **settings))
            for encoders, settings in variants.values()
        ]
        pooled.bins += default.bins
        counts = [str(len(real.objects)), str(len(parse_classes(real.classes)))]
        figures = [f"{percent(default):.0f}", f"{default.calibration_error:.2f}" if default.count else ""]
        rows.append([real.title, *counts, *figures, *(f"{percent(other):.0f}" for other in others)])
    print_table(rows)
    print(f"\nECE over all {pooled.count} named objects: {pooled.calibration_error:.3f}")


if __name__ == "__main__":
    parser = add_arguments(argparse.ArgumentParser(description=__doc__))
    parser.add_argument("--clip", metavar="CHECKPOINT", help="this CLIP model in place of SigLIP")
    args = parser.parse_args()
    chosen = load_encoder("clip-views", args.clip) if args.clip else load_encoder("siglip-views")
    with stored_image_model(chosen, args.store) as stored:
        main(args.data, stored)
