"""Uni3D (Zhou et al., ICLR 2024): an EVA transformer, with no rotary embedding."""

import torch
from torch import Tensor, nn

from uniadapter_ros.encoders.catalog import PatchModel
from uniadapter_ros.encoders.layers import Block, Dense, Gate, Weights, side_by_side
from uniadapter_ros.encoders.transformer import PointBert

_EPS = 1e-6


def _block(model: PatchModel, weights: Weights) -> Block:
    width = model.width
    hidden = model.hidden
    attention = weights / "attn"
    mlp = weights / "mlp"
    feed: list[nn.Module]
    if model.name in ("uni3d-b", "uni3d-l"):
        qkv = side_by_side(*(attention.dense(f"{x}_proj", width, width, x != "k") for x in "qkv"))
        gated = side_by_side(mlp.dense("fc1_g", width, hidden), mlp.dense("fc1_x", width, hidden))
        feed = [gated, Gate(mlp.layer_norm("norm", hidden, _EPS))]
    else:
        biases = attention.tensor("q_bias", width), torch.zeros(width), attention.tensor("v_bias", width)
        qkv = Dense(attention.tensor("qkv.weight", 3 * width, width), torch.cat(biases))
        if model.name == "uni3d-g":
            feed = [mlp.dense("fc1", width, hidden), nn.GELU()]
        else:
            feed = [mlp.dense("fc1", width, 2 * hidden), Gate()]
    norms = [weights.layer_norm(name, width, _EPS) for name in ("norm1", "norm2")]
    feed.append(mlp.dense("fc2", hidden, width))
    return Block(model.heads, norms, qkv, attention.dense("proj", width, width), feed)


class Uni3D(PointBert):
    def __init__(self, model: PatchModel, weights: Weights) -> None:
        weights = weights / "point_encoder"
        blocks = [_block(model, weights / f"visual.blocks.{n}") for n in range(model.depth)]
        super().__init__(model, weights, "encoder2trans", 512, blocks)
        self.norm = weights.layer_norm("visual.fc_norm", model.width, _EPS)
        self.head = weights.dense("trans2embed", model.width, model.dimension)

    def project(self, first: Tensor, others: Tensor) -> Tensor:
        return self.head(self.norm(first))
