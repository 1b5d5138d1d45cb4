"""What `siglip-views` sees in the training shapes, for `builtin` to learn from."""

from collections import Counter
from pathlib import Path

import numpy as np
from tqdm import tqdm

from uniadapter_ros.encoders import load_encoder
from uniadapter_ros.errors import UniAdapterError
from uniadapter_ros.support import storage
from uniadapter_ros.support.numerics import unit
from uniadapter_ros.training.corpus import Shape

PER_CLASS = 25  # shapes of one class and source that the teacher looks at
_STEP = 64  # shapes between two checkpoints


def teacher_embeddings(shapes: list[Shape], checkpoint: Path) -> np.ndarray:
    """[n, d] centred unit embeddings. A shape that was not looked at gets its class's mean."""
    chosen = _chosen(shapes)
    views = _embedded([shapes[n].xyz for n in chosen], checkpoint)
    seen = unit(views - views.mean(0))
    names = np.array([shape.name for shape in shapes])
    result = np.empty((len(shapes), seen.shape[1]), np.float32)
    for name in np.unique(names):
        result[names == name] = seen[names[chosen] == name].mean(0)
    result[chosen] = (result[chosen] + seen) / 2  # one view is a noisy witness
    return unit(result)


def _chosen(shapes: list[Shape]) -> list[int]:
    """The places of the shapes that the teacher looks at."""
    tally: Counter[tuple[str, str]] = Counter()
    chosen = []
    for n in np.random.default_rng(0).permutation(len(shapes)):
        group = shapes[n].source.rstrip("01"), shapes[n].name  # ModelNet40's two files are one source
        tally[group] += 1
        if tally[group] <= PER_CLASS:
            chosen.append(n)
    return chosen


def _embedded(clouds: list[np.ndarray], checkpoint: Path) -> np.ndarray:
    """[m, d] embeddings of one view of each cloud, continuing from `checkpoint` if it is there."""
    header = {"clouds": storage.digest({"xyz": np.concatenate(clouds)})}
    done = []
    if checkpoint.exists():
        saved, arrays = storage.read(checkpoint, "teacher")
        if saved.get("clouds") != header["clouds"]:
            raise UniAdapterError(f"{checkpoint} is from a run with other data: delete it to start again")
        done = list(arrays["embeddings"])
    if len(done) < len(clouds):
        encoder = load_encoder("siglip-views", views=1, view_size=160)
        for start in tqdm(range(len(done), len(clouds), _STEP), "teacher", disable=None):
            batch = clouds[start : start + _STEP]
            done.extend(encoder.encode([np.hstack([xyz, np.zeros_like(xyz)]) for xyz in batch]))
            storage.write(checkpoint, "teacher", header, {"embeddings": np.stack(done)})
    return np.stack(done)
