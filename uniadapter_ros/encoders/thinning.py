"""Showing SigLIP fewer tokens than its picture has patches. On a CPU, time goes by the token."""

import math
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from uniadapter_ros.encoders.layers import Block
from uniadapter_ros.encoders.merging import ROUND, Merger
from uniadapter_ros.encoders.vision import VisionTransformer

# Chosen by agreement with the exact pass, at a little over three times its speed with AVX2 alone.
RENDERING_TOKENS = (112, 72)  # in the first block and in the last
PHOTO_TOKENS = (176, 48)
FEWEST_BLANKS = 24  # that a rendering keeps, however large its object
_BESIDE_OBJECT = 0.5  # how much more a blank patch counts there
_WHITE = 0.99


class Thinning:
    """Embeds one [1, 3, S, S] picture at a time: the patches of least merit are dropped, and tokens merge.

    Two thirds of a rendering's patches are blank. They cannot all go, nor be averaged: SigLIP gathers
    what it sees in the tokens at certain places. Those draw the most attention in a white picture.
    """

    def __init__(self, network: VisionTransformer) -> None:
        self._network = network
        self._across = network.size // network.patch
        self._attention = _attention_in_white(network)

    def rendering(self, picture: Tensor) -> Tensor:
        filled = self._network.patches(picture)[0].amin(1) < _WHITE
        beside = functional.max_pool2d(filled.float().view(1, self._across, -1), 3, stride=1, padding=1)
        merit = self._attention * (1 + _BESIDE_OBJECT * beside.flatten())
        first, last = RENDERING_TOKENS
        needed = ROUND * math.ceil((int(filled.sum()) + FEWEST_BLANKS) / ROUND)
        return self._pass(picture, merit.masked_fill(filled, torch.inf), max(first, needed), last)

    def photo(self, picture: Tensor) -> Tensor:
        return self._pass(picture, self._attention, *PHOTO_TOKENS)

    def _pass(self, picture: Tensor, merit: Tensor, first: int, last: int) -> Tensor:
        """With the `first` patches by their [T] merit, merged evenly down to `last` tokens."""
        kept = merit.argsort(descending=True, stable=True)[:first]
        shares = torch.linspace(1, last / len(kept), len(self._network.blocks)).tolist()
        return self._network(picture, kept, Merger(len(kept), shares))


@torch.inference_mode()
def _attention_in_white(network: VisionTransformer) -> Tensor:
    """[T]: the attention that each patch of a white picture draws, over all blocks."""
    drawn = []

    def record(block: Block, _layer: object, _inputs: object, output: Tensor) -> None:
        query, key, _ = block.heads_of(output.float())
        drawn.append((query @ key.mT / key.shape[-1] ** 0.5).softmax(-1).mean((0, 1, 2)))

    blocks = [block for block in network.blocks if isinstance(block, Block)]
    hooks = [block.qkv.register_forward_hook(partial(record, block)) for block in blocks]
    network(torch.ones(1, 3, network.size, network.size))
    for hook in hooks:
        hook.remove()
    return torch.stack(drawn).sum(0)
