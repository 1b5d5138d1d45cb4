"""Where, and in which precision, an encoder runs."""

import logging
import platform
from pathlib import Path

import torch

from uniadapter_ros.errors import SettingError

# A desktop driver, a Jetson's, and the one that WSL passes through.
_GPU_SIGNS = ("/proc/driver/nvidia/version", "/etc/nv_tegra_release", "/usr/lib/wsl/lib/libcuda.so")
_NO_MEMORY_SIGNS = (
    "NVML_SUCCESS == r",  # on a Jetson, the allocator fails while it words its own error
    "CUDA error: out of memory",
    "CUBLAS_STATUS_ALLOC_FAILED",
    "CUDNN_STATUS_ALLOC_FAILED",
)

_log = logging.getLogger(__name__)


def pick_device(name: str) -> torch.device:
    """The device that the `device` setting names. Warns if that leaves a GPU unused."""
    name = name.casefold()
    if name == "auto" and torch.cuda.is_available():
        if failure := _failure_on("cuda"):
            _log.warning("a GPU is present but unused, because %s", failure)
            return torch.device("cpu")
        return torch.device("cuda")
    if name == "auto":
        name = "cpu"
    kind, _, index = name.partition(":")
    if name != "cpu" and (kind != "cuda" or not (index or "0").isdecimal()):
        raise SettingError(f"device must be auto, cpu, cuda or cuda:N, not '{name}'")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise SettingError(
            f"device is {name}, but torch {torch.__version__} sees {torch.cuda.device_count()} CUDA device(s)"
        )
    if kind == "cuda" and (failure := _failure_on(name)):
        raise SettingError(f"device is {name}, but {failure}")
    if name == "cpu" and torch.cuda.is_available():
        _log.warning("a GPU is present but unused, because device is cpu")
    elif name == "cpu" and any(Path(sign).exists() for sign in _GPU_SIGNS):
        _log.warning(
            "a GPU is present but unused, because torch %s cannot reach it: install a CUDA build "
            "of torch that suits the driver (on a Jetson, NVIDIA's)",
            torch.__version__,
        )
    return torch.device(name)


def is_out_of_memory(error: BaseException) -> bool:
    """Whether a GPU operation failed for want of memory, in any of the ways that torch says so."""
    if isinstance(error, torch.cuda.OutOfMemoryError):
        return True
    return isinstance(error, RuntimeError) and any(sign in str(error) for sign in _NO_MEMORY_SIGNS)


def _failure_on(device: str) -> str:
    """Why the device cannot compute, or nothing. torch also lists GPUs for which it has no kernels."""
    try:
        square = torch.ones(2, 2, device=device)
        (square @ square).sum().item()
    except RuntimeError as error:
        cause = str(error).strip().partition("\n")[0]
        remedy = "free some of its memory" if is_out_of_memory(error) else "install a torch built for it"
        return f"torch {torch.__version__} cannot compute on it ({cause}): {remedy}"
    return ""


def dtypes_to_try(precision: str, device: torch.device) -> list[torch.dtype]:
    """Types for the large matrix products, the fastest first. The last is always float32."""
    if precision == "int8" and device.type != "cpu":
        raise SettingError(f"precision int8 is for the CPU, and device is {device}: use auto, or device cpu")
    if precision != "auto":
        return list(dict.fromkeys([getattr(torch, precision), torch.float32]))
    if device.type == "cuda":
        return [torch.float16, torch.float32]
    native = {torch.int8: cpu_has_int8(), torch.bfloat16: cpu_has_bfloat16(), torch.float32: True}
    return [dtype for dtype, present in native.items() if present]


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def cpu_has_int8() -> bool:
    """Whether torch's int8 products are known to beat float32 here. On Arm they have not been tried."""
    return platform.machine() == "x86_64" and "avx2" in _cpu_flags()


def cpu_has_bfloat16() -> bool:
    """Whether the processor multiplies bfloat16 itself; emulation is slower than float32."""
    return not _cpu_flags().isdisjoint({"avx512_bf16", "amx_bf16", "bf16"})


def _cpu_flags() -> set[str]:
    info = Path("/proc/cpuinfo")
    return set(info.read_text().split()) if info.exists() else set()
