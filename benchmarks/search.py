"""Asking for real objects in words: python -m benchmarks.search DATA [--encoder NAME]

One view of each physical object is remembered under the default classes. Each true name is then asked for.
"""

import argparse
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from uniadapter_ros import Classifier, Cloud, Frame, Pose
from uniadapter_ros.evaluation.archives import read_archive
from uniadapter_ros.support.printing import print_table
from uniadapter_ros.vocabulary.classes import class_key

_SETS = ("vosch_kinect", "washington_apple_ball")
_ABSENT = ("elephant", "bicycle", "guitar", "fire extinguisher", "umbrella", "traffic cone", "shoe", "hammer")
_APART = 3.0  # metres between two objects


def remember(classifier: Classifier, data: Path) -> dict[str, str]:
    """Returns the true name of each id."""
    truth: dict[str, str] = {}
    for name in _SETS:
        clouds, names, arrays = read_archive(data / f"{name}.npz")
        for row in np.unique(arrays["instance"], return_index=True)[1].tolist():
            cloud = Cloud(clouds[row].xyz - arrays["viewpoint"][row], clouds[row].rgb)
            pose = Pose(translation=np.array([_APART * len(truth), 1, 0]), frame="map")
            (prediction,) = classifier.observe(Frame([cloud], (1 + len(truth)) * 10**10, "camera", pose))
            truth[prediction.id] = class_key(names[row])
    return truth


def row(classifier: Classifier, truth: dict[str, str], words: Sequence[str]) -> list[str]:
    """How many words were asked, for how many the first answer is right, one of three, or there is none."""
    answers = []
    seconds = []
    for word in words:
        began = time.perf_counter()
        answers.append([truth[prediction.id] == word for prediction in classifier.search(word)])
        seconds.append(time.perf_counter() - began)
    counts = [sum(any(hits[:most]) for hits in answers) for most in (1, 3)]
    empty = sum(not hits for hits in answers)
    return [*map(str, [len(words), *counts, empty]), f"{1e3 * np.median(seconds):.0f}"]


def main(data: Path, encoder: str) -> None:
    classifier = Classifier(encoder)
    truth = remember(classifier, data)
    listed = set(map(class_key, classifier.classes))
    names = sorted(set(truth.values()))
    groups = {
        "among the classes": [name for name in names if name in listed],
        "not among them": [name for name in names if name not in listed],
        "of things that are not there": _ABSENT,
    }
    print(f"{len(truth)} objects")
    rows = [[title, *row(classifier, truth, words)] for title, words in groups.items()]
    print_table([["words", "asked", "first is right", "one of three", "no answer", "ms"], *rows])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--encoder", default="auto")
    main(**vars(parser.parse_args()))
