"""More embeddings for fitting the gate: python -m uniadapter_ros.training.gate_sources DATA OUTPUT

`builtin` on shapes from outside every test set: as a strong encoder on ModelNet40's training split,
and as a weak one on infomr_shapes, under names that it mostly does not know.
"""

import argparse
import re
from pathlib import Path

import numpy as np

from uniadapter_ros import Classifier, Cloud
from uniadapter_ros.evaluation.archives import read_archive
from uniadapter_ros.evaluation.corruptions import CLEAN, corrupt
from uniadapter_ros.objects.scene import lone_object
from uniadapter_ros.support.numerics import unit
from uniadapter_ros.training.corpus import HELD_OUT_CLASSES
from uniadapter_ros.vocabulary.classes import class_key

_SOURCES = {"strong": "modelnet40_train_0", "weak": "infomr_shapes"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    args, rng = parser.parse_args(), np.random.default_rng(0)
    args.output.mkdir(parents=True, exist_ok=True)
    for title, file in _SOURCES.items():
        clouds, labels, _ = read_archive(args.data / f"{file}.npz")
        rows = [n for n in rng.permutation(len(labels)) if class_key(labels[n]) not in HELD_OUT_CLASSES][
            :2400
        ]
        names, numbers = np.unique(
            [re.sub("(?<=[a-z])([A-Z])", r" \1", labels[n]) for n in rows], return_inverse=True
        )
        classifier = Classifier("builtin", classes=names.tolist(), adapter="none")
        for shift in (CLEAN, "occlusion"):
            shifted = (clouds[n] if shift == CLEAN else corrupt(clouds[n], shift, 5, rng) for n in rows)
            observations = [
                lone_object(Cloud.from_array(cloud.xyz), classifier.settings) for cloud in shifted
            ]
            vectors = [embedding.vector for (embedding,) in classifier.embed(observations)]
            text = unit(classifier.recognizer.lead.vocabulary)
            np.savez(
                args.output / f"{title}_{shift}.npz",
                embeddings=vectors,
                labels=numbers,
                class_embeddings=text,
            )


if __name__ == "__main__":
    main()
