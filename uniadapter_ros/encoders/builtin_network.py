"""The built-in point network. Turning a cloud about +Z does not change its output.

Every quantity is expressed in the frame of the centre it belongs to: outwards from the object's
vertical axis, around it, and up. So no capacity or training time goes into learning yaw.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from uniadapter_ros.geometry.sampling import farthest_points
from uniadapter_ros.support.numerics import by_axis, kernel

CENTRES = 160  # points at which the local shape is described
RADII = (0.14, 0.32, 4.0)  # the last takes in the whole object
FEATURES = 3 + 10 * len(RADII)
NEIGHBOURS = 12  # that a token pools
_INVERSE_SQUARES = (1 / np.square(RADII)).astype(np.float32)


def _local_shape(xyz: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Position, then mean, covariance and spread of the points within each radius: [C, F]."""
    axes = by_axis(xyz)
    x, y, z = centres.T
    outward = np.sqrt(x * x + y * y) + np.float32(1e-9)
    moments = np.empty((len(centres), len(RADII), 10), np.float32)
    _local_moments(axes, np.array([x, y, z, x / outward, y / outward]), _INVERSE_SQUARES, moments)
    return np.column_stack([outward, z, z - axes[2].min(), moments.reshape(len(centres), -1)])


@kernel
def _local_moments(axes: np.ndarray, centres: np.ndarray, inverses: np.ndarray, moments: np.ndarray) -> None:
    """`centres` is [5, C]: x, y, z, and the cosine and sine of the direction outwards."""
    zero, one = np.float32(0), np.float32(1)
    for c in range(len(moments)):
        cx, cy, cz, cos, sin = centres[0, c], centres[1, c], centres[2, c], centres[3, c], centres[4, c]
        for scale in range(len(inverses)):
            inverse = inverses[scale]
            n = mu = mv = mw = uu = vv = ww = uv = uw = vw = zero
            for i in range(axes.shape[1]):
                dx, dy, w = axes[0, i] - cx, axes[1, i] - cy, axes[2, i] - cz
                u, v = cos * dx + sin * dy, cos * dy - sin * dx
                weight = one - (u * u + v * v + w * w) * inverse
                weight = weight if weight > zero else zero
                n, mu, mv, mw = n + weight, mu + weight * u, mv + weight * v, mw + weight * w
                uu, vv, ww = uu + weight * u * u, vv + weight * v * v, ww + weight * w * w
                uv, uw, vw = uv + weight * u * v, uw + weight * u * w, vw + weight * v * w
            mu, mv, mw = mu / n, mv / n, mw / n
            uu, vv, ww = uu / n - mu * mu, vv / n - mv * mv, ww / n - mw * mw
            uv, uw, vw = uv / n - mu * mv, uw / n - mu * mw, vw / n - mv * mw
            trace = abs(uu + vv + ww) + np.float32(1e-4)
            covariance = uu / trace, vv / trace, ww / trace, uv / trace, uw / trace, vw / trace
            row = (mu, mv, mw, np.sqrt(trace)) + covariance  # noqa: RUF005 (numba cannot unpack into a tuple)
            for column in range(len(row)):
                moments[c, scale, column] = row[column]


def describe(clouds: Sequence[np.ndarray]) -> tuple[Tensor, Tensor]:
    """The network's input for unit-sphere clouds: centres [B, C, 3] and features [B, C, F]."""
    centres = []
    features = []
    for cloud in clouds:
        xyz = np.ascontiguousarray(cloud[:, :3], np.float32)
        centres.append(xyz[farthest_points(xyz, CENTRES, -1.0)])
        features.append(_local_shape(xyz, centres[-1]))
    return torch.from_numpy(np.stack(centres)), torch.from_numpy(np.stack(features))


def _dense(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs), nn.ReLU(inplace=True)
    )


class _Abstraction(nn.Module):
    """Pools each of the first `count` centres' neighbours into one token."""

    def __init__(self, count: int, inputs: int, hidden: int, outputs: int) -> None:
        super().__init__()
        self.count = count
        self.content = nn.Linear(inputs, hidden, bias=False)
        self.place = nn.Linear(7, hidden, bias=False)
        self.mix = nn.Sequential(
            nn.BatchNorm1d(hidden), nn.ReLU(inplace=True), nn.Linear(hidden, outputs, bias=False)
        )
        self.finish = nn.Sequential(nn.BatchNorm1d(outputs), nn.ReLU(inplace=True))

    def forward(self, xyz: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
        centres = xyz[:, : self.count]
        near = torch.cdist(centres, xyz).topk(NEIGHBOURS, largest=False, sorted=False).indices
        near = near + torch.arange(len(xyz), device=xyz.device)[:, None, None] * xyz.shape[1]
        x, y, z = xyz.flatten(0, 1)[near].unbind(-1)
        cx, cy, cz = centres[:, :, None].unbind(-1)
        outward = torch.hypot(cx, cy) + 1e-9
        u = (cx * x + cy * y) / outward
        v = (cx * y - cy * x) / outward
        length = torch.hypot(u, v) + 1e-9
        offset = [4 * (u - outward), 4 * v, 4 * (z - cz)]
        place = [*offset, u / length, v / length, outward.expand_as(u), cz.expand_as(u)]
        hidden = self.content(tokens).index_select(0, near.flatten())
        hidden = hidden.addmm_(torch.stack(place, -1).view(-1, 7), self.place.weight.T)
        return centres, self.finish(self.mix(hidden).unflatten(0, (-1, NEIGHBOURS)).amax(1))


class BuiltinNetwork(nn.Module):
    """Local shape -> two levels of set abstraction -> an embedding in SigLIP's text space."""

    def __init__(self, dimension: int = 768) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.BatchNorm1d(FEATURES), _dense(FEATURES, 64), _dense(64, 96))
        self.levels = nn.ModuleList([_Abstraction(48, 96, 96, 128), _Abstraction(16, 128, 192, 256)])
        self.widen = _dense(256, 512)
        self.head = nn.Sequential(_dense(1024, 512), nn.Dropout(0.3), nn.Linear(512, dimension))

    def tokens(self, xyz: Tensor, features: Tensor) -> Tensor:
        """The [B, 16, 512] tokens of [B, C, 3] centres and their [B, C, F] features."""
        tokens = self.stem(features.flatten(0, 1))
        for level in self.levels:
            xyz, tokens = level(xyz, tokens)
        return self.widen(tokens).unflatten(0, (len(xyz), -1))

    def project(self, tokens: Tensor) -> Tensor:
        """[B, T, 512] -> [B, d]."""
        return self.head(torch.cat([tokens.amax(1), tokens.mean(1)], -1))

    def forward(self, xyz: Tensor, features: Tensor) -> Tensor:
        return self.project(self.tokens(xyz, features))
