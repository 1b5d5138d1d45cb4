"""What goes wrong on GPUs and with old torches, with torch's own errors raised on the CPU."""

import subprocess
import sys
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from torch.torch_version import TorchVersion

from benchmarks.encoders import stand_in
from uniadapter_ros.encoders import devices, fast_path, graphs, published
from uniadapter_ros.encoders.base import probe_clouds
from uniadapter_ros.encoders.catalog import MODELS
from uniadapter_ros.errors import ModelError, SettingError
from uniadapter_ros.settings import Settings
from uniadapter_ros.support import checkpoints, hub

NO_MEMORY = [
    torch.cuda.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB"),
    RuntimeError('NVML_SUCCESS == r INTERNAL ASSERT FAILED at "../c10/cuda/CUDACachingAllocator.cpp":995'),
    RuntimeError("CUDA error: out of memory"),
    RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
]
NO_KERNEL = RuntimeError("CUDA error: no kernel image is available for execution on the device\nmore")


@pytest.fixture
def small():
    model = replace(MODELS["uni3d-ti"], depth=1, groups=32, points=2048)
    return published.build(model, stand_in(model), Settings(device="cpu", precision="float32"))


def failing_above(room, error, function, size):
    def limited(*arguments):
        if size(arguments) > room:
            raise error
        return function(*arguments)

    return limited


@pytest.mark.parametrize("error", NO_MEMORY)
def test_every_lack_of_memory_halves_the_batch(small, monkeypatch, error):
    clouds = probe_clouds(9)
    expected = small.encode(clouds)
    monkeypatch.setattr(small, "_embed", failing_above(3, error, small._embed, lambda given: len(given[0])))
    assert np.allclose(small.encode(clouds), expected, atol=1e-5)
    assert small.batch_size == 2


def test_another_error_leaves_the_batch_alone(small, monkeypatch):
    monkeypatch.setattr(small, "_embed", Mock(side_effect=NO_KERNEL))
    with pytest.raises(RuntimeError, match="no kernel image"):
        small.encode(probe_clouds(4))
    assert small.batch_size == 16


@pytest.mark.parametrize(
    ("room", "error", "sizes"),
    [
        (5, NO_MEMORY[0], [1, 2, 4]),
        (5, NO_MEMORY[1], [1, 2, 4]),
        (0, NO_MEMORY[1], None),
        (0, NO_KERNEL, None),
    ],
)
def test_graphs_shrink_or_go_and_the_fast_path_stays(small, monkeypatch, room, error, sizes):
    limited = failing_above(room, error, graphs.FixedBatches, lambda given: given[2])
    monkeypatch.setattr(fast_path, "FixedBatches", limited)
    captured = small._captured(small._example())
    assert (captured and captured.sizes) == sizes
    assert small.fast


def test_a_graph_that_replays_its_recorded_input_is_not_used(small, monkeypatch, caplog):
    class Stuck(graphs.FixedBatches):
        def __call__(self, *batch):
            return self._runs[len(batch[0])]()

    monkeypatch.setattr(fast_path, "FixedBatches", Stuck)
    assert small._captured(small._example()) is None
    assert "gives another result" in caplog.text


@pytest.mark.parametrize(
    ("machine", "flags", "expected"),
    [
        ("x86_64", "avx2", "int8 float32"),
        ("x86_64", "avx2 avx512_vnni avx512_bf16", "int8 bfloat16 float32"),
        ("x86_64", "sse4_2", "float32"),
        ("aarch64", "asimd asimddp", "float32"),
        ("aarch64", "asimd i8mm bf16", "bfloat16 float32"),
    ],
)
def test_auto_tries_what_the_processor_is_fast_at(monkeypatch, machine, flags, expected):
    monkeypatch.setattr(devices.platform, "machine", lambda: machine)
    monkeypatch.setattr(devices, "_cpu_flags", lambda: set(flags.split()))
    tried = devices.dtypes_to_try("auto", torch.device("cpu"))
    assert list(map(devices.dtype_name, tried)) == expected.split()


def test_a_gpu_is_never_given_int8():
    assert devices.dtypes_to_try("auto", torch.device("cuda")) == [torch.float16, torch.float32]
    with pytest.raises(SettingError, match="int8 is for the CPU"):
        devices.dtypes_to_try("int8", torch.device("cuda"))


def test_graphs_are_captured_on_one_stream_into_one_pool(monkeypatch):
    cuda = Mock(
        Stream=lambda _: Mock(),
        graph_pool_handle=object,
        device=nullcontext,
        stream=nullcontext,
        graph=Mock(return_value=nullcontext()),
    )
    monkeypatch.setattr(graphs, "torch", Mock(cuda=cuda))
    recorder = graphs.Recorder(torch.device("cuda"))
    assert [len(recorder.capture(torch.neg, torch.ones(size))()) for size in (4, 2, 1)] == [4, 2, 1]
    assert {call.kwargs["capture_error_mode"] for call in cuda.graph.call_args_list} == {"thread_local"}
    assert len({(call.kwargs["stream"], call.kwargs["pool"]) for call in cuda.graph.call_args_list}) == 1


@pytest.mark.parametrize("works", [True, False])
def test_a_gpu_is_chosen_only_if_torch_can_compute_on_it(monkeypatch, caplog, works):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(
        torch, "ones", Mock(side_effect=None if works else NO_KERNEL, return_value=torch.eye(2))
    )
    assert devices.pick_device("auto").type == ("cuda" if works else "cpu")
    assert ("no kernel image" in caplog.text) != works
    with nullcontext() if works else pytest.raises(SettingError, match=r"cuda:0, but .*no kernel image"):
        devices.pick_device("cuda:0")


@pytest.mark.parametrize(
    ("version", "checksum", "read"),
    [
        ("2.10.0+cpu", None, True),
        ("2.10.0a0+b558c986e8.nv25.11", None, False),
        ("2.9.1", None, False),
        ("2.9.1", "another's", False),
        ("2.9.1", "its own", True),
        ("2.6.0a0+ecf3bae40a.nv25.01", "its own", True),
        ("2.5.1", "its own", False),
    ],
)
def test_an_old_torch_unpickles_only_the_published_file(tmp_path, monkeypatch, version, checksum, read):
    path = tmp_path / "model.pt"
    torch.save({"a": torch.ones(1)}, path)
    sha256 = hub.file_digest(path) if checksum == "its own" else checksum
    monkeypatch.setattr(torch, "__version__", TorchVersion(version))
    with nullcontext() if read else pytest.raises(ModelError, match=r"use torch 2\.10 or later"):
        assert checkpoints.load_checkpoint(path, sha256)["a"] == 1


def test_an_old_torch_is_not_given_a_pickle_through_transformers(tmp_path, monkeypatch):
    loader = Mock()
    (tmp_path / "pytorch_model.bin").touch()
    monkeypatch.setattr(torch, "__version__", TorchVersion("2.9.1"))
    with pytest.raises(ModelError, match=r"pytorch_model\.bin safely"):
        hub.pretrained(loader, tmp_path, "")
    (tmp_path / "model.safetensors").touch()
    hub.pretrained(loader, tmp_path, "")
    assert loader.from_pretrained.call_count == 1


@pytest.mark.full
def test_a_torch_that_transformers_turns_off_is_named(tmp_path):
    (tmp_path / "torch-2.0.1.dist-info").mkdir()
    (tmp_path / "torch-2.0.1.dist-info/METADATA").write_text("Name: torch\nVersion: 2.0.1\n")
    code = f"import sys; sys.path.insert(0, {str(tmp_path)!r}); from uniadapter_ros.support import hub; "
    code += "hub.quiet_transformers()"
    run = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, cwd=Path(__file__).parents[1]
    )
    assert "is too old for transformers" in run.stderr and "uniadapter prepare" in run.stderr


@pytest.mark.parametrize("name", hub.OPEN_CLIP_WEIGHTS)
def test_the_text_model_of_uni3d_comes_in_either_format(tmp_path, monkeypatch, name):
    from huggingface_hub import constants, errors

    text = MODELS["uni3d-s"].text
    stored = tmp_path / f"models--{text.weights.repository.replace('/', '--')}"
    local = stored / "snapshots/1" / name

    def fetch(file):
        if file.name != name:
            raise errors.EntryNotFoundError(file.name)
        local.parent.mkdir(parents=True)  # which fails if it is downloaded twice
        local.touch()
        (stored / "refs").mkdir()
        (stored / "refs/main").write_text("1")
        return str(local)

    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(hub, "_fetch", fetch)
    assert [text._local_file(), text._local_file()] == [local, local]
