"""The layers that the published encoders share, built straight from a checkpoint's tensors."""

from collections.abc import Callable, Mapping
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from uniadapter_ros.errors import ModelError

Lookup = Callable[[str, tuple[int, ...]], Tensor]
Norm = TypeVar("Norm", bound=nn.Module)


def lookup_in(tensors: Mapping[str, Tensor]) -> Lookup:
    """Fetches tensors by key, and refuses one that is missing or of another size."""

    def lookup(key: str, shape: tuple[int, ...]) -> Tensor:
        if key not in tensors:
            raise ModelError(f"it has no tensor {key}")
        if [n for n in tensors[key].shape if n != 1] != list(shape):
            raise ModelError(f"{key} has shape {list(tensors[key].shape)}, not {list(shape)}")
        return tensors[key]

    return lookup


class Weights:
    """A view of a checkpoint below a key prefix."""

    def __init__(self, lookup: Lookup, prefix: str = "") -> None:
        self._lookup, self._prefix = lookup, prefix

    def __truediv__(self, name: str) -> "Weights":
        return Weights(self._lookup, f"{self._prefix}{name}.")

    def tensor(self, name: str, *shape: int) -> Tensor:
        return self._lookup(self._prefix + name, shape).reshape(shape).float()

    def dense(self, name: str, inputs: int, outputs: int, bias: bool = True) -> "Dense":
        offset = self.tensor(f"{name}.bias", outputs) if bias else torch.zeros(outputs)
        return Dense(self.tensor(f"{name}.weight", outputs, inputs), offset)

    def layer_norm(self, name: str, width: int, eps: float) -> nn.LayerNorm:
        return self._filled(nn.LayerNorm(width, eps), name, width, "weight", "bias")

    def batch_norm(self, name: str, width: int) -> nn.BatchNorm1d:
        leaves = "weight", "bias", "running_mean", "running_var"
        return self._filled(nn.BatchNorm1d(width).eval(), name, width, *leaves)

    def _filled(self, layer: Norm, name: str, width: int, *leaves: str) -> Norm:
        for leaf in leaves:
            getattr(layer, leaf).data = self.tensor(f"{name}.{leaf}", width)
        return layer


class Dense(nn.Module):
    """A linear layer that computes in its weights' type, whatever it is given."""

    weight: Tensor
    bias: Tensor

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.register_buffer("weight", weight.contiguous())
        self.register_buffer("bias", bias)

    def forward(self, x: Tensor) -> Tensor:
        return functional.linear(x.to(self.weight.dtype), self.weight, self.bias)

    def then(self, following: "Dense | nn.BatchNorm1d") -> "Dense":
        """One layer that equals this one followed by another affine one."""
        if isinstance(following, Dense):
            return Dense((following.weight.double() @ self.weight.double()).float(), following(self.bias))
        assert following.running_var is not None
        scale = following.weight.data / (following.running_var + following.eps).sqrt()
        return Dense(self.weight * scale[:, None], following(self.bias[None])[0].detach())


def side_by_side(*layers: Dense) -> Dense:
    """One layer whose output is that of all these, concatenated."""
    return Dense(torch.cat([x.weight for x in layers]), torch.cat([x.bias for x in layers]))


class Gate(nn.Module):
    """SwiGLU: SiLU of the first half of the channels, times the second half."""

    def __init__(self, norm: nn.LayerNorm | None = None) -> None:
        super().__init__()
        self.norm = norm

    def forward(self, x: Tensor) -> Tensor:
        gate, value = x.chunk(2, -1)
        if self.norm is None:
            return functional.silu(gate).mul_(value)
        return self.norm(functional.silu(gate.float()).mul_(value))  # may exceed float16's range


class Block(nn.Module):
    """x += attention(norm(x)); x += mlp(norm(x)). The running x stays in float32."""

    def __init__(
        self, heads: int, norms: list[nn.LayerNorm], qkv: Dense, out: Dense, mlp: list[nn.Module]
    ) -> None:
        super().__init__()
        self.heads, self.qkv, self.out = heads, qkv, out
        self.norm1, self.norm2 = norms
        self.mlp = nn.Sequential(*mlp)

    def forward(self, x: Tensor, first_only: bool = False) -> Tensor:
        """[B, T, C] -> [B, T, C], or [B, 1, C] when only the class token is wanted."""
        q, k, v = self.qkv(self.norm1(x)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        if first_only:
            x, q = x[:, :1], q[:, :, :1]
        x = x + self.out(functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))
        return x + self.mlp(self.norm2(x))


def standard_block(weights: Weights, names: str, width: int, hidden: int, heads: int) -> Block:
    """A GELU block with no q, k or v bias. `names` are its two norms and four linear layers."""
    norm1, norm2, qkv, out, up, down = names.split()
    return Block(
        heads,
        [weights.layer_norm(name, width, 1e-5) for name in (norm1, norm2)],
        weights.dense(qkv, width, 3 * width, bias=False),
        weights.dense(out, width, width),
        [weights.dense(up, width, hidden), nn.GELU(), weights.dense(down, hidden, width)],
    )
