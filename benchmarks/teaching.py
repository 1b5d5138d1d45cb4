"""Teaching from five real views: python -m benchmarks.teaching DATA"""

import sys
from pathlib import Path

import numpy as np

from uniadapter_ros import Classifier, Cloud, load_encoder
from uniadapter_ros.cli.printing import print_table
from uniadapter_ros.encoders.base import Encoder
from uniadapter_ros.evaluation.archives import read_archive
from uniadapter_ros.objects.scene import lone_object
from uniadapter_ros.settings import Settings


def turntable(encoder: Encoder, data: Path, seed: int) -> dict[str, float]:
    """Percentages after teaching five random views of one object of each class, from xyz alone."""
    clouds, labels, arrays = read_archive(data / "kinect_turntable.npz")
    rng, names, chosen = np.random.default_rng(seed), np.array(labels), arrays["instance"] == 1 + seed % 3
    items = np.array([lone_object(Cloud.from_array(cloud.xyz), Settings()) for cloud in clouds])
    lessons = {
        name: rng.choice(np.flatnonzero(chosen & (names == name)), 5, replace=False)
        for name in np.unique(labels).tolist()
    }
    rest = rng.permutation(np.setdiff1d(np.arange(len(names)), list(lessons.values())))

    def labels_after(taught: list[str]) -> np.ndarray:
        classifier = Classifier(encoder)
        for name in taught:
            for item in items[lessons[name]]:
                classifier.teach(item, f"my {name}")
        return np.array([p.label for p in classifier.classify(items[rest])])

    right = labels_after(list(lessons)) == np.char.add("my ", names[rest])
    pulled = [np.mean(labels_after([name])[names[rest] != name] == f"my {name}") for name in lessons]
    shares = right[chosen[rest]].mean(), right[~chosen[rest]].mean(), np.mean(pulled), np.max(pulled)
    titles = "same object", "other objects", "pulled in by one class, mean", "pulled in, worst class"
    return {title: 100 * float(share) for title, share in zip(titles, shares, strict=True)}


if __name__ == "__main__":
    builtin = load_encoder()
    runs = [turntable(builtin, Path(sys.argv[1]), seed) for seed in range(3)]
    print_table(
        [
            [title, f"{np.mean([run[title] for run in runs]):.1f}", *(f"{run[title]:.1f}" for run in runs)]
            for title in runs[0]
        ]
    )
