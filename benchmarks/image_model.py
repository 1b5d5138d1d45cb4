"""SigLIP as the pipeline runs it, against transformers' eager pass: python -m benchmarks.image_model DATA

The baseline is float32, one picture a pass, and is handed its pictures. Ours also has to make them.
The objects are real. It takes about a minute on one core.
"""

import argparse
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import torch

from benchmarks.real_sets import real_sets
from benchmarks.timing import Row, show
from uniadapter_ros.encoders.base import Encoder
from uniadapter_ros.encoders.embedding import Embedding
from uniadapter_ros.encoders.sources import image_source
from uniadapter_ros.evaluation.archives import read_archive
from uniadapter_ros.objects.observation import Observation
from uniadapter_ros.objects.preparation import sample_of
from uniadapter_ros.objects.scene import lone_object
from uniadapter_ros.recognition.channel import embed_samples, with_photos
from uniadapter_ros.settings import Settings
from uniadapter_ros.support import hub

_NAMED_SETS = 7  # the others repeat their objects
_EVERY = 30  # one in so many objects is timed
_PHOTOS = 8


def rows(data: Path, precision: str = "auto") -> Iterator[Row]:
    """Means over objects. Each is timed right beside a baseline pass, so a busy moment hits both alike."""
    source = image_source()
    encoder = source.build(Settings(device="cpu", precision=precision))
    folder = hub.model_folder(source.checkpoint.origin, "")
    eager = hub.pretrained(hub.quiet_transformers().SiglipVisionModel, folder, "")
    size = eager.config.image_size
    baseline = partial(torch.inference_mode()(eager), torch.rand(1, 3, size, size))
    baseline()

    objects = [each for real in real_sets(data)[:_NAMED_SETS] for each, _ in real.objects]
    photographed = [each for each in objects if each.photo is not None][:_PHOTOS]
    cases = {
        "a rendering": (_rendered, objects[::_EVERY]),
        "a photo": (_photo, photographed),
        "an object with its photo": (_whole, photographed),
        "an object seen all round": (_whole, _all_round(data)),
    }
    for what, (embed, chosen) in cases.items():
        embed(encoder, chosen[0])
        ours = theirs = 0.0
        pictures = 0
        for observation in chosen:
            start = time.perf_counter()
            count = embed(encoder, observation)
            middle = time.perf_counter()
            baseline()
            theirs += count * (time.perf_counter() - middle)
            ours += middle - start
            pictures += count
        units = len(chosen) if embed is _whole else pictures
        against = f"transformers, {pictures / units:.1f} pictures"
        yield Row(f"{encoder.description}: {what}", ours / units, theirs / units, against)


def _embedding(encoder: Encoder, observation: Observation) -> Embedding:
    return embed_samples(encoder, [sample_of(observation, encoder.model.points)])[0]


def _rendered(encoder: Encoder, observation: Observation) -> int:
    """Like the next two, it returns how many pictures the model saw."""
    return len(_embedding(encoder, observation).views)


def _photo(encoder: Encoder, observation: Observation) -> int:
    assert observation.photo is not None
    return len(encoder.embed_photos([observation.photo]))


def _whole(encoder: Encoder, observation: Observation) -> int:
    (embedding,) = with_photos(encoder, [_embedding(encoder, observation)], [observation.photo])
    return len(embedding.views) + (embedding.photo is not None)


def _all_round(data: Path) -> Sequence[Observation]:
    clouds = read_archive(data / "ycb.npz")[0]
    return [lone_object(cloud, Settings()) for cloud in clouds[:: _EVERY // 2]]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--precision", default="auto")
    args = parser.parse_args()
    show(rows(args.data, args.precision))
