"""CLIPoint3D's text side and losses. Equation numbers follow Algorithm 1 of the paper's supplement."""

import math
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from uniadapter_ros.encoders.clipoint import PROMPTS, PromptBlock, confident_views, entropy
from uniadapter_ros.vocabulary.classes import ClassSpec
from uniadapter_ros.vocabulary.towers import TransformersText, text_features

LOSSES = ("ortho", "proto", "ot", "conf")
_OPENING = "a depth map of"  # what the learned tokens start as
_BLUR = 0.05  # Sinkhorn's regularisation


def with_lora(tower: nn.Module) -> Any:
    """Rank 16 on both MLP layers and the attention output of every block."""
    from peft import LoraConfig, get_peft_model

    targets = r".*encoder\.layers\.\d+\.(mlp\.fc[12]|self_attn\.out_proj)"
    return get_peft_model(tower, LoraConfig(r=16, lora_alpha=32, lora_dropout=0.1, target_modules=targets))


class PromptedText(nn.Module):
    """The shared query -> [K, d] unit class embeddings, through prompts drawn from descriptions."""

    tokens: Tensor
    knowledge: Tensor

    def __init__(self, text: TransformersText, classes: Sequence[ClassSpec], lora: bool) -> None:
        super().__init__()
        model, tokenize = text.load()
        sentences = [f"a point cloud object of a {spec.key}. {spec.description}".strip() for spec in classes]
        with torch.no_grad():
            self.register_buffer("knowledge", text_features(model, tokenize(sentences))[None])  # Eq. 2
        self.register_buffer("tokens", tokenize([f"{_OPENING} a {spec.key}." for spec in classes]))
        # The place of the first word: CLIP has a start token before it, SigLIP has none.
        self._first = 1 if model.config.model_type.startswith("clip") else 0
        self.prompts = PromptBlock(self.knowledge.shape[2], model.config.hidden_size)
        self._table = [model.get_input_embeddings()]  # in a list, so as not to be registered twice
        self.tower = with_lora(model) if lora else model.requires_grad_(False)

    def forward(self, query: Tensor) -> Tensor:
        after = self.tokens.shape[1] - self._first - PROMPTS
        prompts = functional.pad(self.prompts(query, self.knowledge), (0, 0, self._first, after))  # Eq. 3
        with self._table[0].register_forward_hook(lambda _, __, words: words + prompts):
            return functional.normalize(text_features(self.tower, self.tokens))


class Batch(NamedTuple):
    """What the model makes of one domain's clouds."""

    logits: Tensor  # [B, K], the mean over confident views (Eq. 6)
    view_probabilities: Tensor  # [B, K], likewise
    features: Tensor  # [B, d], the mean over all views
    transforms: Tensor  # [B, 64, 64]

    @classmethod
    def of(cls, views: Tensor, transforms: Tensor, class_embeddings: Tensor, scale: float) -> "Batch":
        logits = scale * views @ class_embeddings.T
        kept = confident_views(logits)
        return cls(
            (kept * logits).sum(1),
            (kept * logits.softmax(-1)).sum(1),
            functional.normalize(views.mean(1)),
            transforms,
        )


def confidence(probabilities: Tensor) -> Tensor:
    """[B, K] -> [B]: 1 for a sure prediction, 0 for an even one."""
    return 1 - entropy(probabilities.detach()) / math.log(probabilities.shape[-1])


def sinkhorn_divergence(first: Tensor, second: Tensor) -> Tensor:
    """The transport cost between [n, d] and [m, d] points of equal masses, less that within each set."""
    import ot

    def cost(a: Tensor, b: Tensor) -> Tensor:
        distances = ((a[:, None] - b).square().sum(-1) + 1e-9).sqrt()
        masses = a.new_full([len(a)], 1 / len(a)), b.new_full([len(b)], 1 / len(b))
        # At the optimum, the plan is the gradient with respect to the costs.
        plan = ot.sinkhorn(
            *masses, distances.detach(), _BLUR, "sinkhorn_log", numItermax=200, stopThr=1e-4, warn=False
        )
        return (plan * distances).sum()

    return cost(first, second) - (cost(first, first) + cost(second, second)) / 2


def alignment_losses(
    source: Batch, target: Batch, prototypes: Tensor, scale: float, wanted: Collection[str]
) -> dict[str, Tensor]:
    """The terms that Eq. 13 adds to cross-entropy. `prototypes` is [K, d], zero in the first epoch."""
    identity = torch.eye(source.transforms.shape[1], device=prototypes.device)
    losses = {
        "ortho": sum(
            torch.linalg.matrix_norm(x.transforms @ x.transforms.mT - identity).mean()
            for x in (source, target)
        ),
        "conf": sum(entropy(x.view_probabilities).mean() for x in (source, target)),
        "ot": sinkhorn_divergence(target.logits.softmax(1), source.logits.softmax(1).detach()),
    }
    if prototypes.any():
        # Eq. 8-10. The authors' code leaves out the scale, which makes the term all but vanish.
        shares = (scale * target.features @ functional.normalize(prototypes).T).log_softmax(1)
        losses["proto"] = -(confidence(shares.exp()) * shares.amax(1)).mean()
    return {name: torch.as_tensor(loss) for name, loss in losses.items() if name in wanted}
