"""Open-vocabulary naming of object point clouds, with training-free online adaptation."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from uniadapter_ros.adapters import make_adapter
    from uniadapter_ros.classifier import Classifier
    from uniadapter_ros.encoders import load_encoder
    from uniadapter_ros.errors import UniAdapterError
    from uniadapter_ros.geometry.cloud import Cloud
    from uniadapter_ros.geometry.pose import Pose
    from uniadapter_ros.inputs.frames import Frame
    from uniadapter_ros.inputs.photos import with_photo
    from uniadapter_ros.prediction import Prediction

# By default torch's idle threads spin for milliseconds. On a robot, where other programs hold some of the
# cores, they then starve the one that has work: a pass of `builtin` took 160 ms instead of 1.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")

__version__ = "0.2.0"
__all__ = [
    "Classifier",
    "Cloud",
    "Frame",
    "Pose",
    "Prediction",
    "UniAdapterError",
    "load_encoder",
    "make_adapter",
    "with_photo",
]

_HOMES = {
    "Classifier": "classifier",
    "Cloud": "geometry.cloud",
    "Frame": "inputs.frames",
    "Pose": "geometry.pose",
    "Prediction": "prediction",
    "UniAdapterError": "errors",
    "load_encoder": "encoders",
    "make_adapter": "adapters",
    "with_photo": "inputs.photos",
}


def __getattr__(name: str) -> Any:
    # Resolved on first use, so that `uniadapter --help` and launch files do not import torch.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
