"""The image half of CLIP and SigLIP, for inference, built straight from a checkpoint's tensors."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from uniadapter_ros.encoders.layers import (
    Block,
    Dense,
    Lookup,
    Network,
    Weights,
    lower,
    shared_copy,
    side_by_side,
)
from uniadapter_ros.encoders.merging import Merger
from uniadapter_ros.support import hub

Config = Mapping[str, Any]  # as transformers writes it

# The mean and the deviation of each colour.
PIXELS = {
    "clip": ((0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)),
    "siglip": ((0.5, 0.5, 0.5), (0.5, 0.5, 0.5)),
}


def size_near(config: Config, pixels: int) -> int:
    """The nearest whole number of patches, or for 0 the size that the model was trained at."""
    sizes = config["vision_config"]
    return int(max(2, round((pixels or sizes["image_size"]) / sizes["patch_size"])) * sizes["patch_size"])


def vision_network(config: Config, lookup: Lookup, size: int) -> "VisionTransformer":
    """The plain float32 network for pictures `size` pixels across."""
    family = {"clip": Clip, "siglip": Siglip}[config["model_type"]]
    return family(config, Weights(lookup), size).requires_grad_(False)


class VisionTransformer(Network):
    """[B, 3, S, S] pictures from 0 to 1 -> [B, d] unit embeddings."""

    class_tokens = 0
    positions: Tensor
    pixels: Tensor

    def __init__(self, config: Config, weights: Weights, size: int, patch_bias: bool) -> None:
        super().__init__()
        sizes = config["vision_config"]
        self.width = sizes["hidden_size"]
        self.patch = sizes["patch_size"]
        self.size = size
        layers = [weights / f"encoder.layers.{n}" for n in range(sizes["num_hidden_layers"])]
        self.blocks = nn.ModuleList(_block(sizes, layer) for layer in layers)
        self.norm = _norm(sizes, weights, "post_layernorm")

        embeddings = weights / "embeddings"
        kernel = embeddings.tensor("patch_embedding.weight", self.width, 3, self.patch, self.patch)
        bias = (
            embeddings.tensor("patch_embedding.bias", self.width) if patch_bias else torch.zeros(self.width)
        )
        self.lift = Dense(kernel.flatten(1), bias)
        self.register_buffer("pixels", torch.tensor(PIXELS[config["model_type"]])[..., None, None])
        across = sizes["image_size"] // self.patch
        trained = embeddings.tensor("position_embedding.weight", self.class_tokens + across**2, self.width)
        grid = trained[self.class_tokens :].T.reshape(1, -1, across, across)
        if size // self.patch != across:
            grid = functional.interpolate(grid, size // self.patch, mode="bicubic")
        self.register_buffer("positions", torch.cat([trained[: self.class_tokens], grid[0].flatten(1).T]))

    def patches(self, pictures: Tensor) -> Tensor:
        """[B, 3, S, S] -> [B, T, 3 * patch * patch], row by row."""
        squares = pictures.unflatten(3, (-1, self.patch)).unflatten(2, (-1, self.patch))
        return squares.permute(0, 2, 4, 1, 3, 5).flatten(3).flatten(1, 2)

    def forward(self, pictures: Tensor, kept: Tensor | None = None, merger: Merger | None = None) -> Tensor:
        """One picture may be thinned: to the patches that are `kept`, and by a `merger`."""
        mean, deviation = self.pixels
        patches = self.patches((pictures - mean) / deviation)
        positions = self.positions[self.class_tokens :]
        if kept is not None:
            patches = patches[:, kept]
            positions = positions[kept]
        x = self._entered(self.lift(patches) + positions)
        bias = None
        for n, block in enumerate(self.blocks):
            if merger:
                (x,) = merger.before_block(n, x)
                bias = merger.attention_bias
            x = block(x, first_only=self.class_tokens > 0 and n == len(self.blocks) - 1, bias=bias)
        return functional.normalize(self._pooled(x, bias))

    def accelerated(self, dtype: torch.dtype) -> "VisionTransformer":
        """A copy whose blocks multiply in `dtype`. Unchanged tensors are shared."""
        fast = shared_copy(self)
        lower(fast.blocks, dtype)
        for layer in fast.blocks.modules():
            # On a CPU, the tanh form takes four times as long as the exact one, and is within 5e-4 of it.
            if isinstance(layer, nn.GELU) and dtype != torch.float32:
                layer.approximate = "none"
        return fast

    def _entered(self, tokens: Tensor) -> Tensor:
        """What the first block is given, from the patches' [B, T, C] tokens."""
        return tokens

    def _pooled(self, tokens: Tensor, bias: Tensor | None) -> Tensor:
        """The last block's [B, T, C] tokens -> [B, d]."""
        raise NotImplementedError


class Clip(VisionTransformer):
    class_tokens = 1
    class_token: Tensor

    def __init__(self, config: Config, weights: Weights, size: int) -> None:
        own = weights / "vision_model"
        super().__init__(config, own, size, patch_bias=False)
        self.entry_norm = _norm(config["vision_config"], own, "pre_layrnorm")  # so spelled in transformers
        self.register_buffer("class_token", own.tensor("embeddings.class_embedding", self.width))
        self.head = weights.dense("visual_projection", self.width, config["projection_dim"], bias=False)

    def _entered(self, tokens: Tensor) -> Tensor:
        first = (self.class_token + self.positions[0]).expand(len(tokens), 1, -1)
        return self.entry_norm(torch.cat([first, tokens], 1))

    def _pooled(self, tokens: Tensor, bias: Tensor | None) -> Tensor:
        return self.head(self.norm(tokens[:, 0]))


class Siglip(VisionTransformer):
    """One learned query pools the tokens. It is folded into the keys' weights, and values are projected
    after pooling, so that no token passes through either layer."""

    queries: Tensor
    values: Tensor
    value_bias: Tensor

    def __init__(self, config: Config, weights: Weights, size: int) -> None:
        super().__init__(config, weights / "vision_model", size, patch_bias=True)
        sizes = config["vision_config"]
        width = self.width
        head = weights / "vision_model.head"
        by_head = 3, sizes["num_attention_heads"], -1
        query, key, value = head.tensor("attention.in_proj_weight", 3 * width, width).unflatten(0, by_head)
        query_bias, _, value_bias = head.tensor("attention.in_proj_bias", 3 * width).unflatten(0, by_head)
        probe = query @ head.tensor("probe", width) + query_bias  # [H, D]
        self.register_buffer("queries", torch.einsum("hd,hdc->hc", probe, key) / probe.shape[1] ** 0.5)
        self.register_buffer("values", value)
        self.register_buffer("value_bias", value_bias)
        self.out = head.dense("attention.out_proj", width, width)
        self.mlp = nn.Sequential(_norm(sizes, head, "layernorm"), *_mlp(sizes, head))

    def _pooled(self, tokens: Tensor, bias: Tensor | None) -> Tensor:
        tokens = self.norm(tokens)
        scores = self.queries @ tokens.mT  # [B, H, T]
        if bias is not None:
            scores = scores + bias[0]
        values = torch.einsum("bhc,hdc->bhd", scores.softmax(-1) @ tokens, self.values) + self.value_bias
        pooled = self.out(values.flatten(1))
        return pooled + self.mlp(pooled)


class _QuickGelu(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return (1.702 * x).sigmoid_().mul_(x)


_ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "gelu": nn.GELU,
    "gelu_pytorch_tanh": partial(nn.GELU, "tanh"),
    "quick_gelu": _QuickGelu,
}


def _activation(name: str) -> nn.Module:
    if name in _ACTIVATIONS:
        return _ACTIVATIONS[name]()
    return hub.quiet_transformers().activations.get_activation(name)


def _norm(sizes: Config, weights: Weights, name: str) -> nn.LayerNorm:
    return weights.layer_norm(name, sizes["hidden_size"], sizes["layer_norm_eps"])


def _mlp(sizes: Config, weights: Weights) -> list[nn.Module]:
    width = sizes["hidden_size"]
    hidden = sizes["intermediate_size"]
    activation = _activation(sizes["hidden_act"])
    return [weights.dense("mlp.fc1", width, hidden), activation, weights.dense("mlp.fc2", hidden, width)]


def _block(sizes: Config, weights: Weights) -> Block:
    width = sizes["hidden_size"]
    query, key, value, out = (
        weights.dense(f"self_attn.{x}_proj", width, width) for x in ("q", "k", "v", "out")
    )
    norms = [_norm(sizes, weights, f"layer_norm{n}") for n in (1, 2)]
    return Block(
        sizes["num_attention_heads"], norms, side_by_side(query, key, value), out, _mlp(sizes, weights)
    )
