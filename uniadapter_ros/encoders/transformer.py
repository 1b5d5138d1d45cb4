"""The shape that Uni3D, ULIP-2 and OpenShape have in common."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from uniadapter_ros.encoders.base import part_tokens
from uniadapter_ros.encoders.catalog import PatchModel
from uniadapter_ros.encoders.layers import Block, Network, Weights, lower, shared_copy
from uniadapter_ros.encoders.merging import Merger
from uniadapter_ros.encoders.patches import PatchNetwork, TwoStagePointNet, group


class PatchTransformer(Network):
    """Groups -> tokens -> blocks -> embedding. As built, it is the plain float32 forward pass."""

    excluded = 1e-3  # pointnet2_ops never picks a centre this near the origin (squared)
    reads_class_token_only = True
    positions_in_every_block = False
    patches: PatchNetwork
    class_token: Tensor

    def __init__(
        self, model: PatchModel, patches: PatchNetwork, class_token: Tensor, blocks: list[Block]
    ) -> None:
        super().__init__()
        self.model = model
        self.patches = patches
        self.blocks = nn.ModuleList(blocks)
        self.register_buffer("class_token", class_token)
        self._trimmed = False

    def tokens(self, groups: Tensor, centres: Tensor) -> tuple[Tensor, Tensor]:
        """[B, G, C] tokens, and the [B, 1 + G, C] positions to add to them and the class token."""
        raise NotImplementedError

    def project(self, first: Tensor, others: Tensor) -> Tensor:
        """The [B, C] class token and [B, T, C] other tokens -> [B, d]."""
        raise NotImplementedError

    def forward(
        self, points: Tensor, centres: Tensor, parts: bool = False, shares: Sequence[float] = ()
    ) -> Tensor:
        """[B, N, 6] points and [B, G, 3] centres -> [B, 1 + P, d].

        One cloud's tokens may be merged, so that these `shares` of them enter each block.
        """
        groups = group(points, centres, self.model.group_size, self.model.radius)
        x, positions = self.tokens(groups, centres)
        x = torch.cat([self.class_token.expand(len(x), 1, -1), x], 1)
        trim = self._trimmed and self.reads_class_token_only and not parts
        merger = Merger(x.shape[1], shares, fixed=1) if shares else None
        x = x + positions
        repeated = [positions] if self.positions_in_every_block else []
        bias = None
        for n, block in enumerate(self.blocks):
            if merger:
                x, *repeated = merger.before_block(n, x, *repeated)
                bias = merger.attention_bias
            if n > 0 and repeated:
                x = x + repeated[0]
            x = block(x, trim and n == len(self.blocks) - 1, bias)
        outputs = [self.project(x[:, 0], x[:, 1:])]
        if parts:
            outputs += [self.project(part[:, 0], part) for part in part_tokens(x[:, 1:]).split(1, 1)]
        return torch.stack(outputs, 1)

    def accelerated(self, dtype: torch.dtype) -> "PatchTransformer":
        """A folded copy whose large products are in `dtype`. Unchanged tensors are shared."""
        fast = shared_copy(self)
        fast.patches = fast.patches.folded()
        fast._trimmed = True
        lower(fast.patches, dtype)
        lower(fast.blocks, dtype)
        return fast


class PointBert(PatchTransformer):
    """The tokens of Uni3D and ULIP-2."""

    class_position: Tensor

    def __init__(
        self, model: PatchModel, weights: Weights, lift: str, channels: int, blocks: list[Block]
    ) -> None:
        patches = TwoStagePointNet(weights / "encoder", 6 if model.colour else 3, channels)
        super().__init__(model, patches, weights.tensor("cls_token", model.width), blocks)
        self.lift = weights.dense(lift, channels, model.width)
        self.place = nn.Sequential(
            weights.dense("pos_embed.0", 3, 128), nn.GELU(), weights.dense("pos_embed.2", 128, model.width)
        )
        self.register_buffer("class_position", weights.tensor("cls_pos", model.width))

    def tokens(self, groups: Tensor, centres: Tensor) -> tuple[Tensor, Tensor]:
        inputs = groups[..., :3] - centres[:, :, None]
        if self.model.colour:
            inputs = torch.cat([inputs, groups[..., 3:]], -1)
        tokens = self.lift(self.patches(inputs.flatten(0, 1))).unflatten(0, centres.shape[:2])
        return tokens, torch.cat([self.class_position.expand(len(centres), 1, -1), self.place(centres)], 1)
