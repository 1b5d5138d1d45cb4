"""OpenShape's point patch transformer (Liu et al., NeurIPS 2023)."""

import torch
from torch import Tensor, nn

from uniadapter_ros.encoders.catalog import PatchModel
from uniadapter_ros.encoders.layers import Weights, standard_block
from uniadapter_ros.encoders.patches import SetAbstraction
from uniadapter_ros.encoders.transformer import PatchTransformer

_BLOCK = "0.norm 1.norm 0.fn.to_qkv 0.fn.to_out.0 1.fn.net.0 1.fn.net.3"


class OpenShape(PatchTransformer):
    """The network. Its sampling starts at point 0, and not at random as the authors', so results repeat."""

    excluded = -1.0

    def __init__(self, model: PatchModel, weights: Weights) -> None:
        head: nn.Module = nn.Identity()
        if model.dimension != model.width:
            head = weights.dense("proj", model.width, model.dimension)
            weights = weights / "ppat"
        channels = 256 if model.name == "openshape-vitg14" else 128
        sizes = model.width, model.hidden, model.heads
        blocks = [
            standard_block(weights / f"transformer.layers.{n}", _BLOCK, *sizes) for n in range(model.depth)
        ]
        patches = SetAbstraction(weights / "sa", channels)
        super().__init__(model, patches, weights.tensor("cls_token", model.width), blocks)
        self.lift = nn.Sequential(
            weights.dense("lift.0", 3 + channels, model.width),
            weights.layer_norm("lift.2", model.width, 1e-5),
        )
        self.head = head

    def tokens(self, groups: Tensor, centres: Tensor) -> tuple[Tensor, Tensor]:
        inputs = torch.cat([groups[..., :3] - centres[:, :, None], groups], -1)
        features = self.patches(inputs.flatten(0, 1)).unflatten(0, centres.shape[:2])
        return self.lift(torch.cat([centres, features.float()], -1)), centres.new_zeros(1)

    def project(self, first: Tensor, others: Tensor) -> Tensor:
        return self.head(first)
