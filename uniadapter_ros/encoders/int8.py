"""Linear layers that multiply in eight bits, through the oneDNN that comes with torch.

They need no calibration: an input's scale is measured as it passes.
"""

import time
from collections.abc import Callable

import torch
from scipy.linalg import hadamard
from torch import Tensor, nn
from torch.nn import functional

from uniadapter_ros.errors import ModelError

_SPAN = 16  # channels that are rotated together
_ROTATION = torch.from_numpy(hadamard(_SPAN) / _SPAN**0.5).float()
_SIGNED = 127  # the largest value of a byte
_UNSIGNED = 255
_ZERO = 128  # the unsigned byte that stands for a signed zero
_HALF = torch.tensor(0.5)  # added, it makes truncation round
_TINY = 1e-20  # the least step, so that zeros divide
_USUAL_ROWS = 64
_TRIAL_WIDTH = 512
_SLOWEST = 50  # times float32; oneDNN's reference kernel, its last resort, is hundreds of times slower


class _Weights:
    """An [outputs, inputs] matrix in signed bytes, with a step for each output."""

    def __init__(self, weight: Tensor) -> None:
        # Without VNNI, two neighbouring products are summed in 16 bits, which saturates silently. It
        # cannot if their weights add up to at most 128, and then every processor gives the same sums.
        pairs = weight[:, ::2] + weight[:, 1::2]
        self._steps = torch.maximum(_steps(weight), _steps(pairs))[:, 0]
        self._zeros = torch.zeros(len(weight), dtype=torch.long)
        levels = (weight / self._steps[:, None]).round_()
        self.row_sums = levels.sum(1) * self._steps
        self._packed = torch.ops.onednn.qlinear_prepack(levels.to(torch.int8), [_USUAL_ROWS, weight.shape[1]])

    def times(self, levels: Tensor, step: float, offset: Tensor | None = None) -> Tensor:
        """[n, inputs] unsigned bytes, in units of `step` -> [n, outputs] in float32, plus `offset`."""
        inputs = levels, step, 0
        weights = self._packed, self._steps, self._zeros
        output = 1.0, 0, torch.float32
        return torch.ops.onednn.qlinear_pointwise(*inputs, *weights, offset, *output, "none", [], "")


class Int8Dense(nn.Module):
    """A transformer's linear layer. Each token has a step of its own.

    A few channels of a trained transformer are far larger than the rest, and would leave those no
    levels. Rotating inputs and weights alike spreads them out and keeps the product, as in QuaRot
    (Ashkboos et al., 2024).
    """

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        self._weights = _Weights(_rotated(weight))
        self._bias = bias.clone()
        self._offset = -_ZERO * self._weights.row_sums  # a tenth faster than oneDNN's own zero point

    def forward(self, x: Tensor) -> Tensor:
        rows = _rotated(x.flatten(0, -2))
        steps = _steps(rows)
        levels = rows.div_(steps).round_().to(torch.int8).view(torch.uint8).add_(_ZERO)
        product = self._weights.times(levels, 1.0, self._offset)
        return torch.addcmul(self._bias, product, steps, out=product).unflatten(0, x.shape[:-1])


class Int8Product(nn.Module):
    """A layer with no bias after a ReLU, whose inputs need no sign. All of one call share a step."""

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self._weights = _Weights(weight)

    def forward(self, x: Tensor) -> Tensor:
        step = max(float(x.amax()) / _UNSIGNED, _TINY)
        # torch converts to signed integers with vector instructions, but not to unsigned ones.
        levels = torch.add(_HALF, x.flatten(0, -2), alpha=1 / step).to(torch.int16).to(torch.uint8)
        return self._weights.times(levels, step).unflatten(0, x.shape[:-1])


def check_kernels() -> None:
    """Raise unless this torch has a fast int8 product for this processor."""
    rows = torch.ones(_USUAL_ROWS, _TRIAL_WIDTH)
    weight = torch.ones(_TRIAL_WIDTH, _TRIAL_WIDTH)
    levels = rows.to(torch.uint8)
    try:
        packed = _Weights(weight)
        seconds = _least_seconds(lambda: packed.times(levels, 1.0, packed.row_sums))
    except (AttributeError, RuntimeError) as error:
        raise ModelError(f"torch {torch.__version__} has no int8 product here") from error
    if seconds > _SLOWEST * _least_seconds(lambda: rows @ weight):
        raise ModelError(f"torch {torch.__version__} has no fast int8 product for this processor")


def _least_seconds(action: Callable[[], object], rounds: int = 8) -> float:
    """The quickest of several runs, in this thread's own time, to which other work adds little."""
    times = []
    for _ in range(rounds):
        start = time.thread_time()
        action()
        times.append(time.thread_time() - start)
    return min(times)


def _rotated(rows: Tensor) -> Tensor:
    """A new [n, C] matrix with the same products between rows. C is padded to whole spans."""
    if missing := -rows.shape[1] % _SPAN:
        rows = functional.pad(rows, (0, missing))
    return (rows.reshape(-1, _SPAN) @ _ROTATION).view(rows.shape)


def _steps(rows: Tensor) -> Tensor:
    """[n, 1]: the steps at which each row just fits in signed bytes."""
    largest = torch.maximum(rows.amax(1, True), rows.amin(1, True).neg_())
    return largest.div_(_SIGNED).clamp_(min=_TINY)
