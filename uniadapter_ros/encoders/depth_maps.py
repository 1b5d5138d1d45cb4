"""CLIPoint3D's orthographic depth maps."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from uniadapter_ros.geometry.visibility import camera_axes, direction

_GRID = 112  # cells across
_SLICES = 8  # cells in depth
_FILL = 0.8  # of the grid's width


def view_axes(count: int) -> Tensor:
    """[count, 3, 3] camera axes. Ten are the paper's: a ring of eight, one above and one below."""
    ring = count - 2 if count >= 10 else count
    sides = [direction(2 * np.pi * n / ring, np.radians(20)) for n in range(ring)]
    sides += [direction(0, np.radians(elevation)) for elevation in (78, -78)][: count - ring]
    return torch.from_numpy(np.stack([camera_axes(side) for side in sides])).float()


def depth_maps(xyz: Tensor, axes: Tensor, size: int) -> Tensor:
    """[B, N, 3] +Z up clouds -> [B x M, 3, size, size]: nearer is darker, on white."""
    view = torch.einsum("bnx,mcx->bmnc", xyz, axes).flatten(0, 1)
    low, high = view.aminmax(dim=1, keepdim=True)
    view = (2 * view - low - high) / (high - low).amax(2, keepdim=True).clamp(min=1e-9)
    column, row = ((_FILL * view[..., :2] + 1) / 2 * _GRID).long().unbind(-1)
    nearness = (5 * ((1 - view[..., 2]) / 2 + 0.2)).clamp(1, _SLICES - 2)
    grid = view.new_zeros(len(view), _SLICES * _GRID**2)
    grid.scatter_reduce_(1, (nearness.ceil().long() * _GRID + row) * _GRID + column, nearness, "amax")
    slices = grid.view(-1, 1, _GRID, _GRID)
    for window, padding in (((7, 1), (2, 0)), ((1, 7), (0, 2))):  # a 7 x 7 maximum, separably
        slices = functional.max_pool2d(slices, window, 1, padding)
    taps = torch.exp(-(view.new_tensor([-1, 0, 1]) ** 2) / (2 * 3**2))
    blurred = functional.conv2d(slices, taps.outer(taps)[None, None], padding=1)
    image = blurred.unflatten(0, (-1, _SLICES)).amax(1)
    image = 1 - image / image.amax((2, 3), keepdim=True)
    return functional.interpolate(image, size, mode="bilinear").expand(-1, 3, -1, -1)
