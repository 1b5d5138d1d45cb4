"""Measures how SigLIP sees our renderings: python -m uniadapter_ros.training.style DATA

The result is the mean and spread of embeddings of training shapes. No name is tied to any of them.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
from tqdm import tqdm

from uniadapter_ros import load_encoder
from uniadapter_ros.encoders.cameras import cameras
from uniadapter_ros.encoders.render import Surface
from uniadapter_ros.encoders.style import STYLE
from uniadapter_ros.encoders.views import ViewsEncoder
from uniadapter_ros.evaluation.archives import read_archive
from uniadapter_ros.objects.preparation import sample_of
from uniadapter_ros.objects.scene import lone_object
from uniadapter_ros.settings import Settings
from uniadapter_ros.support import storage
from uniadapter_ros.training.output import parse_with_output

RANK = 96
_GREY = {"modelnet40_train_0": 6, "modelnet40_train_1": 6, "infomr_shapes": 1}  # shapes of each class
_COLOURED = {"ycb": 2, "restaurant_sim": 3}


def _embeddings(encoder: ViewsEncoder, data: Path, sets: dict[str, int]) -> np.ndarray:
    """[n, d] embeddings of one random view each of so many shapes of every class of the sets."""
    rng = np.random.default_rng(1)
    chosen = []
    for name, count in sets.items():
        clouds, labels, _ = read_archive(data / f"{name}.npz")
        by_class = defaultdict(list)
        for n in rng.permutation(len(labels)):
            by_class[labels[n]].append(clouds[n])
        chosen += [cloud for group in by_class.values() for cloud in group[:count]]
    rows = []
    for cloud in tqdm(chosen, disable=None):
        sample = sample_of(lone_object(cloud, Settings()), encoder.model.points)
        points = sample.encoder_input(encoder.model.points, encoder.model.up, encoder.model.grey)[0]
        picture = Surface(points).picture(rng.choice(cameras(points, None, 4)), encoder.size)
        rows.append(encoder.see([picture])[0].cpu().numpy())
    return np.array(rows)


def measure(data: Path) -> tuple[dict[str, str], storage.Arrays]:
    """The header and arrays of a style file, from the .npz sets in `data`."""
    encoder = load_encoder("siglip-views", precision="float32")
    assert isinstance(encoder, ViewsEncoder)
    grey = _embeddings(encoder, data, _GREY)
    coloured = _embeddings(encoder, data, _COLOURED)
    centred = np.concatenate([grey - grey.mean(0), coloured - coloured.mean(0)])
    _, strengths, directions = np.linalg.svd(centred / np.sqrt(len(centred)), full_matrices=False)
    arrays = {
        "grey": grey.mean(0),
        "coloured": coloured.mean(0),
        "spread": (strengths[:, None] * directions)[:RANK].astype(np.float16),
    }
    return {"fingerprint": encoder.fingerprint}, arrays


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    args = parse_with_output(parser, STYLE)
    storage.write(args.output, "style", *measure(args.data))


if __name__ == "__main__":
    main()
