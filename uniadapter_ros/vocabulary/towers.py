"""Text models. Each is loaded for one call and freed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from uniadapter_ros.support import checkpoints, hub, open_clip

_ADVICE = (
    "New class names need the text model: connect to the network once, or make a bundle on a "
    "workstation with `uniadapter prepare`."
)
_BATCH = 32


@dataclass(frozen=True)
class TransformersText:
    """The text half of a CLIP or SigLIP model on the hub or in a folder."""

    source: str
    identity: str

    def load(self) -> tuple[Any, Callable[[Sequence[str]], Any]]:
        """The model, and the function that turns prompts into its [n, length] tokens."""
        transformers = hub.quiet_transformers()
        folder = hub.model_folder(self.source, _ADVICE)
        if hub.is_open_clip(folder):
            model = open_clip.text_model_in(folder)
            return model, partial(
                _tokenize, _clip_tokenizer(folder), length=model.config.max_position_embeddings
            )
        config = hub.pretrained(transformers.AutoConfig, folder, _ADVICE)
        tokenizer = hub.pretrained(transformers.AutoTokenizer, folder, _ADVICE)
        loader = transformers.SiglipTextModel
        if config.model_type == "clip":
            loader = transformers.CLIPTextModelWithProjection
            config.text_config.projection_dim = config.projection_dim
        model = hub.pretrained(loader, folder, _ADVICE, config=config.text_config).float()
        # SigLIP reads its last position, and was trained on full padding with no attention mask.
        return model, partial(_tokenize, tokenizer, length=config.text_config.max_position_embeddings)

    def embed(self, prompts: Sequence[str]) -> np.ndarray:
        """[len(prompts), d], not yet unit length."""
        import torch

        model, tokenize = self.load()
        with torch.inference_mode():
            return torch.cat(
                [text_features(model, batch) for batch in tokenize(prompts).split(_BATCH)]
            ).numpy()


def text_features(model: Any, tokens: Any) -> Any:
    """The [n, d] output of either kind of model."""
    output = model(input_ids=tokens)
    return output.text_embeds if "text_embeds" in output else output.pooler_output


@dataclass(frozen=True)
class OpenClipText:
    """The text half of a checkpoint in the layout of OpenAI's CLIP, open_clip or SLIP."""

    weights: hub.HubFile | Path
    quick_gelu: bool
    tokenizer: str = "timm/vit_base_patch32_clip_224.openai"  # all five share CLIP's

    @property
    def identity(self) -> str:
        if isinstance(self.weights, hub.HubFile):
            return self.weights.url
        return f"{self.weights.resolve()}:{self.weights.stat().st_mtime_ns}"

    def embed(self, prompts: Sequence[str]) -> np.ndarray:
        """[len(prompts), d], not yet unit length."""
        import torch

        hub.quiet_transformers()
        path = self._local_file()
        model = open_clip.text_model(checkpoints.load_checkpoint(path), self.quick_gelu, path)
        tokenizer = _clip_tokenizer(hub.model_folder(self.tokenizer, _ADVICE, weights=False))
        tokens = _tokenize(tokenizer, prompts, model.config.max_position_embeddings)
        # Attention is causal, so nothing after the longest prompt's end token matters.
        batches = (batch[:, : int(batch.argmax(1).max()) + 1] for batch in tokens.split(_BATCH))
        with torch.inference_mode():
            return torch.cat([model(input_ids=batch).text_embeds for batch in batches]).numpy()

    def _local_file(self) -> Path:
        if isinstance(self.weights, Path):
            return self.weights
        advice = f"{_ADVICE} Or give the file as `text_checkpoint`."
        if self.weights.name in hub.OPEN_CLIP_WEIGHTS:
            return hub.open_clip_weights(self.weights.repository, advice)
        return hub.download(self.weights, advice)


TextModel = TransformersText | OpenClipText


def _clip_tokenizer(folder: Path) -> Any:
    return hub.pretrained(hub.quiet_transformers().PreTrainedTokenizerFast, folder, _ADVICE)


def _tokenize(tokenizer: Any, prompts: Sequence[str], length: int) -> Any:
    options = {"padding": "max_length", "truncation": True, "return_tensors": "pt"}
    return tokenizer(list(prompts), max_length=length, **options)["input_ids"]
