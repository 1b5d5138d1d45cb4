"""Every GPU check and benchmark, with only torch, numpy, scipy and numba: python -m benchmarks.gpu"""

import sys
from collections.abc import Sequence

import numpy as np
import torch

from benchmarks import encoders
from benchmarks.timing import show
from uniadapter_ros.encoders import published
from uniadapter_ros.encoders.base import Checkpoint, probe_clouds
from uniadapter_ros.encoders.builtin import BuiltinEncoder
from uniadapter_ros.encoders.builtin_network import BuiltinNetwork
from uniadapter_ros.encoders.catalog import BUILTIN
from uniadapter_ros.settings import Settings


def check(device: str, names: Sequence[str] = tuple(encoders.MODELS)) -> list[str]:
    """What is wrong on this device, going by the plain path on the CPU."""
    problems, clouds = [], probe_clouds(19, 3000)
    for name in names:
        model = encoders.MODELS[name]
        checkpoint = encoders.stand_in(model)
        expected = encoders.Plain(model, checkpoint, "cpu").encode(clouds[:3])
        for precision, least in (("auto", 0.999), ("float32", 0.99999)):
            encoder = published.build(model, checkpoint, Settings(device=device, precision=precision))
            results = [encoder.encode(clouds[:count])[:3] for count in (19, 3, 1)]
            results.append(np.array([each.vector for each in encoder.embed(clouds[:2], parts=True)]))
            cosine = min((result * expected[: len(result)]).sum(1).min() for result in results)
            if not encoder.fast or not cosine >= least:
                problems.append(f"{encoder.description}: cosine {cosine:.6f}")
    checkpoint = Checkpoint("stand-in", BuiltinNetwork().state_dict())
    theirs, ours = (
        BuiltinEncoder(BUILTIN, checkpoint, Settings(device=d)).encode(clouds) for d in (device, "cpu")
    )
    if not np.allclose(theirs, ours, atol=1e-3):
        problems.append(f"builtin on {device} differs from the CPU")
    return problems


def main() -> int:
    if not torch.cuda.is_available():
        print("torch sees no CUDA device", file=sys.stderr)
        return 2
    print(torch.cuda.get_device_name(), "with torch", torch.__version__, flush=True)
    problems = check("cuda")
    print("\n".join(problems) or "all checks passed", flush=True)
    show(encoders.rows("cuda", (*encoders.FAMILIES, "uni3d-l"), batches=(1, 16), points=(1024, 8192)))
    return int(bool(problems))


if __name__ == "__main__":
    sys.exit(main())
