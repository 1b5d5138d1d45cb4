"""Groups of points, and the small networks that turn each group into a token."""

import torch
from torch import Tensor, nn

from uniadapter_ros.encoders.layers import Dense, Product, Weights

_CACHE_ROWS = 1024  # points whose activations stay in a processor's cache


def group(points: Tensor, centres: Tensor, size: int, radius: float | None) -> Tensor:
    """[B, N, 6] points around [B, G, 3] centres -> [B, G, size, 6].

    With no radius, the nearest points. With one, the first in input order that lie within it, a
    short group repeating its first member.
    """
    xyz = points[..., :3]
    count = points.shape[1]
    # The centre's own squared length is left out: it does not change the order.
    distances = torch.baddbmm(xyz.square().sum(-1)[:, None], centres, xyz.transpose(1, 2), alpha=-2)
    if radius is None:
        members = distances.topk(size, largest=False, sorted=False).indices
    else:
        inside = distances <= radius**2 - centres.square().sum(-1, keepdim=True)
        found = inside.cumsum(-1, dtype=torch.int32)
        ranks = torch.arange(1, size + 1, dtype=torch.int32, device=points.device)
        members = torch.searchsorted(found, ranks.expand(*centres.shape[:2], -1).contiguous())
        members = torch.where(members == count, members[..., :1], members)
    return points[torch.arange(len(points), device=points.device)[:, None, None], members]


class PatchNetwork(nn.Module):
    """[G, size, inputs] -> [G, outputs], layer by layer as published."""

    def folded(self) -> "PatchNetwork":
        """The same function in fewer operations."""
        raise NotImplementedError


class _Chunked(PatchNetwork):
    def forward(self, groups: Tensor) -> Tensor:
        if groups.device.type != "cpu":
            return self._chunk(groups)
        return torch.cat([self._chunk(x) for x in groups.split(_CACHE_ROWS // groups.shape[1])])

    def _chunk(self, groups: Tensor) -> Tensor:
        raise NotImplementedError


def _rows(layers: nn.Module, groups: Tensor) -> Tensor:
    return layers(groups.flatten(0, 1)).unflatten(0, groups.shape[:2])


def _with_norm(layers: nn.Sequential, number: int) -> Dense:
    """The linear layer with this number and the batch norm after it, as one layer."""
    dense = layers[number]
    norm = layers[number + 1]
    assert isinstance(dense, Dense) and isinstance(norm, nn.BatchNorm1d)
    return dense.then(norm)


class TwoStagePointNet(PatchNetwork):
    """Point-BERT's patch encoder, used by Uni3D and ULIP-2."""

    def __init__(self, weights: Weights, inputs: int, outputs: int) -> None:
        super().__init__()
        self.first = self._stage(weights / "first_conv", inputs, 128, 256)
        self.second = self._stage(weights / "second_conv", 512, 512, outputs)

    @staticmethod
    def _stage(weights: Weights, inputs: int, hidden: int, outputs: int) -> nn.Sequential:
        layers = weights.dense("0", inputs, hidden), weights.batch_norm("1", hidden)
        return nn.Sequential(*layers, nn.ReLU(inplace=True), weights.dense("3", hidden, outputs))

    def forward(self, groups: Tensor) -> Tensor:
        own = _rows(self.first, groups)
        return _rows(self.second, torch.cat([own.amax(1, True).expand_as(own), own], -1)).amax(1)

    def folded(self) -> PatchNetwork:
        *_, widen = self.first
        *_, final = self.second
        assert isinstance(widen, Dense) and isinstance(final, Dense)
        return _FoldedTwoStage(_with_norm(self.first, 0), widen, _with_norm(self.second, 0), final)


class _FoldedTwoStage(_Chunked):
    """The group's half of the concatenation is applied once a group, not once a point. The
    point's half follows a linear layer, so the two become one, of half the width."""

    bias: Tensor

    def __init__(self, entry: Dense, widen: Dense, mix: Dense, final: Dense) -> None:
        super().__init__()
        group_half, own_half = mix.weight.chunk(2, 1)
        own = widen.then(Dense(own_half, mix.bias))
        self.entry = entry
        self.widen, self.own, self.final = (Product(layer.weight) for layer in (widen, own, final))
        self.register_buffer("bias", final.bias)
        self.shared = Dense(group_half, own.bias + group_half @ widen.bias)

    def _chunk(self, groups: Tensor) -> Tensor:
        # Biases commute with the maximum, so they too are added once a group.
        hidden = self.entry(groups).relu_()
        shared = self.shared(self.widen(hidden).amax(1, True))
        mixed = self.own(hidden).add_(shared).relu_()
        return self.final(mixed).amax(1) + self.bias


class SetAbstraction(PatchNetwork):
    """PointNet++'s patch encoder, used by OpenShape."""

    def __init__(self, weights: Weights, outputs: int) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        for n, (inputs, width) in enumerate([(9, 64), (64, 64), (64, outputs)]):
            self.layers.append(weights.dense(f"mlp_convs.{n}", inputs, width))
            self.layers.append(weights.batch_norm(f"mlp_bns.{n}", width)).append(nn.ReLU())

    def forward(self, groups: Tensor) -> Tensor:
        return _rows(self.layers, groups).amax(1)

    def folded(self) -> PatchNetwork:
        return _FoldedAbstraction(*(_with_norm(self.layers, n) for n in (0, 3, 6)))


class _FoldedAbstraction(_Chunked):
    middle_bias: Tensor
    bias: Tensor

    def __init__(self, entry: Dense, middle: Dense, final: Dense) -> None:
        super().__init__()
        self.entry = entry
        self.middle = Product(middle.weight)
        self.final = Product(final.weight)
        self.register_buffer("middle_bias", middle.bias)
        self.register_buffer("bias", final.bias)

    def _chunk(self, groups: Tensor) -> Tensor:
        hidden = self.middle(self.entry(groups).relu_()).add_(self.middle_bias).relu_()
        return (self.final(hidden).amax(1) + self.bias).relu_()
