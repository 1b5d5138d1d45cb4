"""CLIPoint3D (Singha et al., CVPR 2026): the image side, as it is trained and as the node runs it.

Equation numbers follow Algorithm 1 of the paper's supplement.
"""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from uniadapter_ros.encoders.base import Checkpoint, Encoder, Viewpoints, probe_clouds
from uniadapter_ros.encoders.catalog import FINETUNED, Model
from uniadapter_ros.encoders.depth_maps import depth_maps, view_axes
from uniadapter_ros.encoders.embedding import Embedding
from uniadapter_ros.encoders.views import ImageTower
from uniadapter_ros.settings import Settings

PROMPTS = 4  # tokens
PROMPT_WIDTH = 512
_TOKEN_SCALE = 0.02  # the deviation of a token embedding's entries


def entropy(probabilities: Tensor) -> Tensor:
    return -(probabilities * probabilities.clamp(min=1e-12).log()).sum(-1)


def confident_views(logits: Tensor) -> Tensor:
    """[B, M, K] -> [B, M, 1] equal weights on the views whose entropy is at most the median (Eq. 5)."""
    doubt = entropy(logits.detach().softmax(-1))
    kept = (doubt <= doubt.median(1, keepdim=True).values).to(logits.dtype)
    return (kept / kept.sum(1, keepdim=True))[..., None]


def stacked(clouds: list[np.ndarray]) -> Tensor:
    """The clouds as one [B, 1024, 3] batch; a smaller cloud repeats its points."""
    resized = [np.resize(cloud[:, :3], (FINETUNED.points, 3)) for cloud in clouds]
    return torch.from_numpy(np.stack(resized)).float()


class PromptBlock(nn.Module):
    """The query attends to some knowledge, and becomes prompt tokens. They start at zero."""

    def __init__(self, knowledge: int, outputs: int) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(n) for n in (PROMPT_WIDTH, knowledge, PROMPT_WIDTH))
        self.attention = nn.MultiheadAttention(
            PROMPT_WIDTH, 8, kdim=knowledge, vdim=knowledge, batch_first=True
        )
        self.up = nn.Linear(PROMPT_WIDTH, 8 * PROMPT_WIDTH)
        self.down = nn.Linear(4 * PROMPT_WIDTH, PROMPT_WIDTH)
        self.out = nn.Linear(PROMPT_WIDTH, outputs, bias=False)
        nn.init.zeros_(self.out.weight)

    def forward(self, query: Tensor, knowledge: Tensor) -> Tensor:
        """[P, 512] and [B, T, knowledge] -> [B, P, outputs]."""
        keys = self.norms[1](knowledge)
        queries = self.norms[0](query).expand(len(keys), -1, -1)
        mixed, _ = self.attention(queries, keys, keys, need_weights=False)
        gate, value = self.up(self.norms[2](mixed)).chunk(2, -1)
        # Scaled to the size of a token embedding, so that one optimiser step cannot swamp the rest.
        return _TOKEN_SCALE * self.out(mixed + self.down(functional.gelu(gate) * value))


def _mlp(*widths: int) -> nn.Sequential:
    pairs = pairwise(widths)
    return nn.Sequential(
        *(layer for a, b in pairs for layer in (nn.Linear(a, b), nn.LayerNorm(b), nn.ReLU()))
    )


class _Transform(nn.Module):
    """PointNet's learned alignment: [B, N, C] -> [B, C, C], starting as the identity."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.points = _mlp(channels, 64, 128, 256)
        self.pooled = _mlp(256, 128)
        self.out = nn.Linear(128, channels**2, bias=False)
        nn.init.zeros_(self.out.weight)

    def forward(self, x: Tensor) -> Tensor:
        identity = torch.eye(x.shape[2], device=x.device)
        return identity + 0.1 * self.out(self.pooled(self.points(x).amax(1))).unflatten(1, identity.shape)


class PointNet(nn.Module):
    """[B, N, 3] -> [B, 5, 512] tokens and the [B, 64, 64] feature transform.

    The tokens are the whole object and its four layers by height. The authors' code has only the
    first, and attention over one token ignores its query, so their four prompts are identical.
    """

    def __init__(self) -> None:
        super().__init__()
        self.align_points = _Transform(3)
        self.align_features = _Transform(64)
        self.early = _mlp(3, 64)
        self.late = _mlp(64, 128, 1024)
        self.head = _mlp(1024, 256, PROMPT_WIDTH)

    def forward(self, xyz: Tensor) -> tuple[Tensor, Tensor]:
        xyz = xyz.take_along_dim(xyz[..., 2:].argsort(dim=1, stable=True), 1)
        features = self.early(xyz @ self.align_points(xyz))
        transform = self.align_features(features)
        layers = self.late(features @ transform).unflatten(1, (4, -1)).amax(2)
        return self.head(torch.cat([layers.amax(1, keepdim=True), layers], 1)), transform


class PromptedViews(nn.Module):
    """[B, 1024, 3] clouds -> [B, M, d] unit view embeddings, and PointNet's feature transform."""

    axes: Tensor

    def __init__(self, tower: ImageTower, views: int, size: int) -> None:
        super().__init__()
        self.tower: nn.Module = tower
        self.size = size
        self.geometry = PointNet()
        self.prompts = PromptBlock(PROMPT_WIDTH, tower.width)
        self.query = nn.Parameter(
            _TOKEN_SCALE * torch.randn(PROMPTS, PROMPT_WIDTH)
        )  # shared with the text side
        self.register_buffer("axes", view_axes(views), persistent=False)

    def forward(self, xyz: Tensor) -> tuple[Tensor, Tensor]:
        tokens, transform = self.geometry(xyz)
        prompts = self.prompts(self.query, tokens).repeat_interleave(len(self.axes), 0)  # Eq. 4
        views = self.tower(depth_maps(xyz, self.axes, self.size), prompts)
        return views.unflatten(0, (len(xyz), -1)), transform


class FinetunedEncoder(Encoder):
    """The mean of the confident views: its cosines rank classes as Eq. 6 does."""

    def __init__(self, model: Model, checkpoint: Checkpoint, settings: Settings) -> None:
        super().__init__(model, checkpoint, settings)
        own = {key.removeprefix("tower."): tensor for key, tensor in checkpoint.tensors.items()}
        tower = ImageTower(Checkpoint(checkpoint.origin, own, checkpoint.facts))
        self._network = PromptedViews(tower, checkpoint.facts["views"], checkpoint.facts["size"]).eval()
        self._network.load_state_dict(checkpoint.tensors)
        self._network.to(self.device)
        self._text = torch.from_numpy(np.stack(list(checkpoint.class_embeddings.values()))).to(self.device)
        self.dimension = self._text.shape[1]
        self.encode(probe_clouds(1))

    def _embed(self, clouds: list[np.ndarray], viewpoints: Viewpoints, parts: bool) -> list[Embedding]:
        views = self._network(stacked(clouds).to(self.device))[0]
        weights = confident_views(views @ self._text.T / self.temperature)
        return self._embeddings((weights * views).sum(1, keepdim=True))


build = FinetunedEncoder
