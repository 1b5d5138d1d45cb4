import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from uniadapter_ros import Classifier, load_encoder

os.environ["ROS_PYTHON_CHECK_FIELDS"] = "1"
os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
if os.environ.get("ROS_DISTRO") == "humble":
    os.environ["ROS_LOCALHOST_ONLY"] = "1"
# Downloaded models stay where they are; everything else that is cached goes to a scratch folder.
os.environ.setdefault(
    "HF_HOME", str(Path(os.environ.get("XDG_CACHE_HOME", "~/.cache"), "huggingface").expanduser())
)

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=60,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def scratch_homes(tmp_path, monkeypatch):
    monkeypatch.setenv("ROS_HOME", str(tmp_path / "ros"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def shared():
    path = Path(__file__).resolve().parents[2] / "shared"
    if not path.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs the data in ../shared")
    return path


@pytest.fixture(scope="session")
def modelnet(shared):
    """The test split, shuffled: clouds and class names."""
    data = np.load(shared / "data/modelnet40_test.npz")
    order = np.random.default_rng(0).permutation(len(data["labels"]))
    return data["points"][order].astype(np.float32), [
        str(name) for name in data["class_names"][data["labels"][order]]
    ]


@pytest.fixture(scope="session")
def encoder():
    return load_encoder("builtin", device="cpu")


@pytest.fixture
def make(encoder):
    return lambda **settings: Classifier(encoder, **settings)


@pytest.fixture(scope="session")
def tiny_models(tmp_path_factory):
    """Folders with a small random CLIP and SigLIP, by kind."""
    pytest.importorskip("transformers")
    from support import tiny_model

    return {kind: tiny_model(kind, tmp_path_factory.mktemp(kind)) for kind in ("clip", "siglip")}


@pytest.fixture
def graph(tmp_path):
    """A DDS domain of this test's own, with a probe node in it."""
    pytest.importorskip("rclpy")
    from probe import Graph

    with Graph(tmp_path) as result:
        yield result


@pytest.fixture(scope="session")
def siglip():
    """The real model, downloaded."""
    from uniadapter_ros.encoders.sources import resolve
    from uniadapter_ros.errors import ModelError

    try:
        resolve({"encoder": "siglip-views"})
    except ModelError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))
