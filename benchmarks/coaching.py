"""What the image model teaches `builtin`: python -m benchmarks.coaching DATA [STORE]

`builtin` and size name half of a real set alone, after each kind of past with the other half.
"""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np

from benchmarks.real import add_arguments, score, stored_image_model
from benchmarks.real_sets import RealSet, real_sets
from uniadapter_ros import Classifier, load_encoder
from uniadapter_ros.encoders import load_at_once
from uniadapter_ros.encoders.base import Encoder
from uniadapter_ros.support.printing import print_table

_SEEDS = 5
_SETS = ("table top, Kinect", "household, other scans", "room furniture", "ground LiDAR")


def after(real: RealSet, past: Sequence[Encoder], lead: Encoder, seed: int) -> float:
    """The lead's accuracy on one half, after these encoders have run on the other."""
    objects = [real.objects[n] for n in np.random.default_rng(seed).permutation(len(real.objects))]
    later = Classifier(lead, classes=real.classes)
    if past:
        earlier = Classifier(past, classes=real.classes)
        earlier.classify(observation for observation, _ in objects[::2])
        later.restore(earlier.snapshot())
    return score(replace(real, objects=objects[1::2]), later).accuracy


if __name__ == "__main__":
    args = add_arguments(argparse.ArgumentParser(description=__doc__)).parse_args()
    (builtin,), _ = load_at_once({})
    with stored_image_model(load_encoder("siglip-views"), args.store) as image:
        pasts = {"fresh": [], "after builtin alone": [builtin], "after auto": [builtin, image]}
        rows = [["set", *pasts]]
        for each in real_sets(args.data):
            if each.title in _SETS:
                means = [
                    fmean(after(each, past, builtin, n) for n in range(_SEEDS)) for past in pasts.values()
                ]
                rows.append([each.title, *(f"{mean:.0f}" for mean in means)])
    print_table(rows)
