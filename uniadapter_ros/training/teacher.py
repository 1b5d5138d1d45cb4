"""What `siglip-views` sees in the training shapes, for `builtin` to learn from."""

from collections import Counter
from pathlib import Path

import numpy as np
from tqdm import tqdm

from uniadapter_ros.encoders import load_encoder
from uniadapter_ros.support import storage
from uniadapter_ros.support.numerics import unit
from uniadapter_ros.training.corpus import Shape

PER_CLASS = 25  # shapes of one class and source that the teacher looks at


def teacher_embeddings(shapes: list[Shape], checkpoint: Path) -> np.ndarray:
    """[n, d] centred unit embeddings. A shape that was not looked at gets its class's mean."""
    tally: Counter[tuple[str, str]] = Counter()
    chosen = []
    for n in np.random.default_rng(0).permutation(len(shapes)):
        tally[shapes[n].source.rstrip("01"), shapes[n].name] += 1
        if tally[shapes[n].source.rstrip("01"), shapes[n].name] <= PER_CLASS:
            chosen.append(n)
    done = list(storage.read(checkpoint, "teacher")[1]["embeddings"]) if checkpoint.exists() else []
    if len(done) < len(chosen):
        encoder = load_encoder("siglip-views", views=1, view_size=160)
        for start in tqdm(range(len(done), len(chosen), 64), "teacher", disable=None):
            clouds = [shapes[n].xyz for n in chosen[start : start + 64]]
            done.extend(encoder.encode([np.hstack([xyz, np.zeros_like(xyz)]) for xyz in clouds]))
            storage.write(
                checkpoint, "teacher", {}, {"embeddings": np.stack(done), "shapes": np.array(chosen)}
            )
    seen = unit(np.stack(done) - np.mean(done, 0))
    names = np.array([shape.name for shape in shapes])
    result = np.empty((len(shapes), seen.shape[1]), np.float32)
    for name in np.unique(names):
        result[names == name] = seen[names[chosen] == name].mean(0)
    result[chosen] = (result[chosen] + seen) / 2  # one view is a noisy witness
    return unit(result)
