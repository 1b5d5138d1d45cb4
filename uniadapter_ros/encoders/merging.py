"""Merging similar tokens between a transformer's blocks, after ToMe (Bolya et al., ICLR 2023)."""

from collections.abc import Sequence

import torch
from torch import Tensor

ROUND = 8  # token counts are multiples of this, since oneDNN compiles a kernel for each count


class Merger:
    """Follows one object's tokens through the blocks. Its shapes depend on the data, so it is for the CPU."""

    def __init__(self, count: int, shares: Sequence[float], fixed: int = 0) -> None:
        """`shares` of the `count` tokens enter each block in turn. The first `fixed` tokens stay apart."""
        self._sizes = torch.ones(count)  # how many tokens each stands for
        self._fixed = fixed
        self._counts = [
            count if share >= 1 else ROUND * max(1, round(count * share / ROUND)) for share in shares
        ]

    @property
    def attention_bias(self) -> Tensor:
        """[1, 1, 1, T]: under it, a merged token draws the attention that all its members would."""
        return self._sizes.log()[None, None, None]

    def before_block(self, block: int, tokens: Tensor, *companions: Tensor) -> list[Tensor]:
        """[1, T, C] tokens, and other such tensors, merged alike down to that block's count."""
        surplus = len(self._sizes) - self._counts[block]
        if surplus <= 0:
            return [tokens, *companions]
        owners = self._owners(tokens[0], surplus)
        sizes = torch.bincount(owners, self._sizes)
        shares = (self._sizes / sizes[owners])[:, None]
        self._sizes = sizes
        return [
            x.new_zeros(len(sizes), x.shape[2]).index_add_(0, owners, x[0] * shares)[None]
            for x in (tokens, *companions)
        ]

    def _owners(self, tokens: Tensor, surplus: int) -> Tensor:
        """[T]: the new index of each token, once up to `surplus` of them have joined their nearest."""
        products = tokens @ tokens.T
        squares = products.diagonal()
        # Ward's criterion: the squared error that joining two clusters adds.
        costs = (squares[:, None] + squares - 2 * products) / (1 / self._sizes[:, None] + 1 / self._sizes)
        costs.fill_diagonal_(torch.inf)
        costs[: self._fixed] = torch.inf
        costs[:, : self._fixed] = torch.inf
        least, nearest = costs.min(1)
        owners = list(range(len(tokens)))
        hosts = set()
        order = least.argsort(stable=True)
        for token, host in zip(order.tolist(), nearest[order].tolist(), strict=True):
            # A chain of near neighbours would join tokens that are far apart.
            chains = token in hosts or owners[host] != host
            if surplus and min(token, host) >= self._fixed and not chains:
                owners[token] = host
                hosts.add(host)
                surplus -= 1
        return torch.tensor(owners).unique(return_inverse=True)[1]
