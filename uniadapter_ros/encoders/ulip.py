"""ULIP-2's Point-BERT (Xue et al., CVPR 2024)."""

import torch
from torch import Tensor

from uniadapter_ros.encoders.catalog import PatchModel
from uniadapter_ros.encoders.layers import Dense, Weights, standard_block
from uniadapter_ros.encoders.transformer import PointBert

_BLOCK = "norm1 norm2 attn.qkv attn.proj mlp.fc1 mlp.fc2"


class Ulip(PointBert):
    reads_class_token_only = False
    positions_in_every_block = True

    def __init__(self, model: PatchModel, weights: Weights) -> None:
        projection = weights.tensor("pc_projection", 2 * model.width, model.dimension)
        weights = weights / "point_encoder"
        sizes = model.width, model.hidden, model.heads
        blocks = [standard_block(weights / f"blocks.blocks.{n}", _BLOCK, *sizes) for n in range(model.depth)]
        super().__init__(model, weights, "reduce_dim", 256, blocks)
        self.norm = weights.layer_norm("norm", model.width, 1e-5)
        self.head = Dense(projection.T, torch.zeros(model.dimension))

    def project(self, first: Tensor, others: Tensor) -> Tensor:
        return self.head(torch.cat([self.norm(first), self.norm(others).amax(1)], -1))
