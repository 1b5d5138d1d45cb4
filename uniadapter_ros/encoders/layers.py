"""The layers that the transformers share, built straight from a checkpoint's tensors."""

import copy
from collections.abc import Callable, Mapping
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from uniadapter_ros.encoders.int8 import Int8Dense, Int8Product
from uniadapter_ros.errors import ModelError

Lookup = Callable[[str, tuple[int, ...]], Tensor]
Layer = TypeVar("Layer", bound=nn.Module)

_NARROWEST_INT8 = 32  # inputs; a narrower layer reads coordinates, which need their precision


def lookup_in(tensors: Mapping[str, Tensor]) -> Lookup:
    """Fetches tensors by key, and refuses one that is missing or of another size."""

    def lookup(key: str, shape: tuple[int, ...]) -> Tensor:
        if key not in tensors:
            raise ModelError(f"it has no tensor {key}")
        if [n for n in tensors[key].shape if n != 1] != [n for n in shape if n != 1]:
            raise ModelError(f"{key} has shape {list(tensors[key].shape)}, not {list(shape)}")
        return tensors[key]

    return lookup


class Weights:
    """A view of a checkpoint below a key prefix."""

    def __init__(self, lookup: Lookup, prefix: str = "") -> None:
        self._lookup = lookup
        self._prefix = prefix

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

    def _filled(self, layer: Layer, name: str, width: int, *leaves: str) -> Layer:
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


class Product(nn.Module):
    """A linear layer with no bias, for the output of a ReLU."""

    weight: Tensor

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.register_buffer("weight", weight.contiguous())

    def forward(self, x: Tensor) -> Tensor:
        return functional.linear(x, self.weight)


class Network(nn.Module):
    """A whole forward pass, as built in plain float32."""

    def accelerated(self, dtype: torch.dtype) -> "Network":
        """A faster copy, whose large products are in `dtype`."""
        raise NotImplementedError


def shared_copy(network: Layer) -> Layer:
    """A copy whose layers can be replaced. It shares the original's buffers."""
    return copy.deepcopy(network, {id(buffer): buffer for buffer in network.buffers()})


def own_buffers(network: nn.Module) -> None:
    """Copy every buffer. A single one that is left in a checkpoint's file keeps all of that in memory."""
    for layer in network.modules():
        for name, buffer in layer.named_buffers(recurse=False):
            setattr(layer, name, buffer.clone())


def lower(network: nn.Module, dtype: torch.dtype) -> None:
    """Make every linear layer within `network` multiply in `dtype`."""
    for name, layer in network.named_children():
        if not isinstance(layer, Dense | Product):
            lower(layer, dtype)
        elif dtype != torch.int8:
            layer.to(dtype)
        elif isinstance(layer, Product):
            setattr(network, name, Int8Product(layer.weight))
        elif layer.weight.shape[1] >= _NARROWEST_INT8:
            setattr(network, name, Int8Dense(layer.weight, layer.bias))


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
        self.heads = heads
        self.qkv = qkv
        self.out = out
        self.norm1, self.norm2 = norms
        self.mlp = nn.Sequential(*mlp)

    def heads_of(self, projected: Tensor) -> Tensor:
        """The [B, T, 3 C] output of `qkv` -> [3, B, H, T, C / H] queries, keys and values."""
        return projected.unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)

    def forward(self, x: Tensor, first_only: bool = False, bias: Tensor | None = None) -> Tensor:
        """[B, T, C] -> [B, T, C], or [B, 1, C] when only the class token is wanted.

        `bias` is added to the scores of attention.
        """
        q, k, v = self.heads_of(self.qkv(self.norm1(x)))
        if first_only:
            x = x[:, :1]
            q = q[:, :, :1]
        mixed = functional.scaled_dot_product_attention(q, k, v, None if bias is None else bias.to(q.dtype))
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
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
