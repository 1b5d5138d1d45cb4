"""Every GPU check and benchmark, with only torch, numpy, scipy and numba: python -m benchmarks.gpu"""

import sys
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from benchmarks import encoders, feeding, views
from benchmarks.timing import Row, show, side_by_side
from uniadapter_ros.encoders import published
from uniadapter_ros.encoders.base import Checkpoint, probe_clouds
from uniadapter_ros.encoders.builtin import BuiltinEncoder
from uniadapter_ros.encoders.builtin_network import BuiltinNetwork
from uniadapter_ros.encoders.catalog import BUILTIN
from uniadapter_ros.encoders.fast_path import MIN_COSINE, MIN_INT8_COSINE, FastEncoder
from uniadapter_ros.encoders.probes import probe_objects
from uniadapter_ros.settings import Settings

_EXACT = 0.99999  # the least cosine of float32 on one device to float32 on another
_COUNTS = (19, 3, 1)  # more than a batch, a padded batch, and one object


def check(
    device: str, names: Sequence[str] = tuple(encoders.MODELS), image_sizes: dict[str, Any] = views.VIT_B_16
) -> list[str]:
    """What is wrong on this device, going by float32 on the CPU."""
    problems = [problem for name in names for problem in _check_published(device, name)]
    problems += [problem for kind in views.KINDS for problem in _check_views(device, kind, image_sizes)]
    theirs, ours = (_builtin(each).encode(probe_clouds(_COUNTS[0], 3000)) for each in (device, "cpu"))
    if not np.allclose(theirs, ours, atol=1e-3):
        problems.append(f"builtin on {device} differs from the CPU")
    return problems


def rows(
    device: str,
    names: Sequence[str] = (*encoders.FAMILIES, "uni3d-l"),
    image_sizes: dict[str, Any] = views.VIT_B_16,
    batches: Sequence[int] = (1, 16),
) -> Iterator[Row]:
    """The default's two encoders, the published ones, and what feeding them costs."""
    leads = _builtin(device), _builtin("cpu")
    for batch in batches:
        ours, on_cpu = side_by_side(*(partial(lead.encode, probe_clouds(batch)) for lead in leads))
        yield Row(
            f"{leads[0].description}, batch {batch}, per object", ours / batch, on_cpu / batch, "the CPU"
        )
    yield from views.rows(device, batches, image_sizes)
    yield from encoders.rows(device, names, batches, points=(1024, 8192))
    yield from feeding.rows(batches)


def _check_published(device: str, name: str) -> Iterator[str]:
    model, clouds = encoders.MODELS[name], probe_clouds(_COUNTS[0], 3000)
    checkpoint = encoders.stand_in(model)
    expected = encoders.Plain(model, checkpoint, "cpu").encode(clouds[:3])
    for precision in ("auto", "float32"):
        encoder = published.build(model, checkpoint, Settings(device=device, precision=precision))
        results = [encoder.encode(clouds[:count])[:3] for count in _COUNTS]
        results.append(np.array([each.vector for each in encoder.embed(clouds[:2], parts=True)]))
        yield from _problems(encoder, precision, [(result, expected[: len(result)]) for result in results])


def _check_views(device: str, kind: str, sizes: dict[str, Any]) -> Iterator[str]:
    checkpoint = views.stand_in(kind, sizes)
    clouds = [*probe_objects(), *probe_clouds(_COUNTS[0])]
    photos = list(np.random.default_rng(0).random((2, 100, 100, 3), np.float32))
    reference = views.encoder_of(checkpoint, device="cpu", precision="float32")
    expected, expected_photos = reference.encode(clouds[:3]), reference.embed_photos(photos)
    for precision in ("auto", "float32"):
        encoder = views.encoder_of(checkpoint, device=device, precision=precision)
        pairs = [(encoder.encode(clouds[:count])[:3], expected[:count]) for count in _COUNTS]
        yield from _problems(encoder, precision, [*pairs, (encoder.embed_photos(photos), expected_photos)])


def _problems(
    encoder: FastEncoder, precision: str, pairs: list[tuple[np.ndarray, np.ndarray]]
) -> Iterator[str]:
    """`pairs` are [n, d] embeddings, and those that were expected."""
    least = {torch.float32: _EXACT, torch.int8: MIN_INT8_COSINE}.get(encoder.dtype, MIN_COSINE)
    cosine = np.concatenate([(found * expected).sum(1) for found, expected in pairs]).min()
    if not encoder.fast or not cosine >= least:
        yield f"{encoder.description}: cosine {cosine:.6f}"
    if encoder.device.type == "cuda" and encoder._graphs is None:
        yield f"{encoder.description}: no CUDA graphs"
    if encoder.device.type == "cuda" and precision == "auto" and encoder.dtype == torch.float32:
        yield f"{encoder.description}: half precision was refused"


def _builtin(device: str) -> BuiltinEncoder:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        checkpoint = Checkpoint("stand-in", BuiltinNetwork().state_dict())
    return BuiltinEncoder(BUILTIN, checkpoint, Settings(device=device))


def main() -> int:
    if not torch.cuda.is_available():
        print("torch sees no CUDA device", file=sys.stderr)
        return 2
    print(torch.cuda.get_device_name(), "with torch", torch.__version__, flush=True)
    problems = check("cuda")
    print("\n".join(problems) or "all checks passed", flush=True)
    show(rows("cuda"))
    return int(bool(problems))


if __name__ == "__main__":
    sys.exit(main())
