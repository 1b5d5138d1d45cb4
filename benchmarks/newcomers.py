"""Newcomers through the whole default pipeline: python -m benchmarks.newcomers DATA [STORE]

After all objects of one to three classes, each object of another class meets that cache on its own.
"""

import argparse
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from benchmarks.real import add_arguments, stored_image_model
from benchmarks.real_sets import RealSet, real_sets
from uniadapter_ros import Classifier, load_encoder
from uniadapter_ros.encoders import load_at_once
from uniadapter_ros.encoders.base import Encoder
from uniadapter_ros.support.printing import print_table

_HISTORIES = 9
_NEWCOMERS = 40  # after each history
_SETS = ("table top, Kinect", "household, other scans", "room furniture", "ground LiDAR")


def change(real: RealSet, encoders: Sequence[Encoder], seed: int) -> float:
    """Points of accuracy over the adapter `none`, after one history."""
    rng = np.random.default_rng(seed)
    names = sorted({name for _, name in real.objects})
    seen = rng.permutation(names)[: min(1 + seed % 3, len(names) - 1)]
    others = [each for each in real.objects if each[1] not in seen]
    plain = Classifier(encoders, classes=real.classes, adapter="none")
    adapting = Classifier(encoders, classes=real.classes)
    adapting.classify(observation for observation, name in real.objects if name in seen)
    cache = adapting.snapshot()
    changes = []
    for n in rng.permutation(len(others))[:_NEWCOMERS]:
        observation, name = others[n]
        adapting.restore(cache)
        (adapted,) = adapting.classify([observation])
        (unadapted,) = plain.classify([observation])
        changes.append(int(adapted.label == name) - int(unadapted.label == name))
    return 100 * fmean(changes)


if __name__ == "__main__":
    args = add_arguments(argparse.ArgumentParser(description=__doc__)).parse_args()
    (builtin,), _ = load_at_once({})
    with stored_image_model(load_encoder("siglip-views"), args.store) as image:
        rows = [["set", "auto", "without the image model"]]
        for each in real_sets(args.data):
            if each.title in _SETS:
                rows.append([each.title])
                for encoders in ([builtin, image], [builtin]):
                    rows[-1].append(f"{fmean(change(each, encoders, n) for n in range(_HISTORIES)):+.1f}")
    print_table(rows)
