"""Training-free online adaptation: one small interface, one module a method."""

import numpy as np

from uniadapter_ros.adapters.base import Adapter
from uniadapter_ros.adapters.point_cache import PointCache
from uniadapter_ros.adapters.robust import RobustAdapter
from uniadapter_ros.adapters.t3a import T3A
from uniadapter_ros.adapters.tda import TDA
from uniadapter_ros.adapters.uni_adapter import UniAdapter
from uniadapter_ros.errors import SettingError


def make_adapter(
    name: str, class_embeddings: np.ndarray, prototypes_per_class: int = 30, smoothing: bool = True
) -> Adapter:
    """An empty adapter over [K, d] class embeddings.

    `prototypes_per_class` applies to `robust` and `uni-adapter`, and `smoothing` to the latter.
    """
    methods = {
        "none": lambda: Adapter(class_embeddings),
        "robust": lambda: RobustAdapter(class_embeddings, prototypes_per_class),
        "uni-adapter": lambda: UniAdapter(class_embeddings, prototypes_per_class, smoothing),
        "t3a": lambda: T3A(class_embeddings),
        "tda": lambda: TDA(class_embeddings),
        "point-cache": lambda: PointCache(class_embeddings),
    }
    if name not in methods:
        raise SettingError(f"there is no adapter '{name}': choose from {', '.join(methods)}")
    return methods[name]()
