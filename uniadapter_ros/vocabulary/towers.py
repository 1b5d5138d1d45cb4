"""Text models. Each is loaded for one call and freed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from uniadapter_ros.errors import ModelError
from uniadapter_ros.support import checkpoints, hub

_ADVICE = (
    "New class names need the text model: connect to the network once, or make a bundle on a "
    "workstation with `uniadapter prepare`."
)
_BATCH = 32


@dataclass(frozen=True)
class TransformersText:
    """The text half of a CLIP or SigLIP model in the `transformers` layout."""

    source: str
    identity: str

    def load(self) -> tuple[Any, Callable[[Sequence[str]], Any]]:
        """The model, and the function that turns prompts into its [n, length] tokens."""
        transformers = hub.quiet_transformers()
        config = hub.pretrained(transformers.AutoConfig, self.source, _ADVICE)
        tokenizer = hub.pretrained(transformers.AutoTokenizer, self.source, _ADVICE)
        loader = transformers.SiglipTextModel
        if config.model_type == "clip":
            loader, config.text_config.projection_dim = (
                transformers.CLIPTextModelWithProjection,
                config.projection_dim,
            )
        model = hub.pretrained(loader, self.source, _ADVICE, config=config.text_config).float()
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

        transformers = hub.quiet_transformers()
        path = self.weights
        if isinstance(path, hub.HubFile):
            path = hub.download(path, f"{_ADVICE} Or give the file as `text_checkpoint`.")
        model = clip_text_model(checkpoints.load_checkpoint(path), self.quick_gelu, path)
        tokenizer = hub.pretrained(transformers.PreTrainedTokenizerFast, self.tokenizer, _ADVICE)
        tokens = _tokenize(tokenizer, prompts, model.config.max_position_embeddings)
        # Attention is causal, so nothing after the longest prompt's end token matters.
        batches = (batch[:, : int(batch.argmax(1).max()) + 1] for batch in tokens.split(_BATCH))
        with torch.inference_mode():
            return torch.cat([model(input_ids=batch).text_embeds for batch in batches]).numpy()


TextModel = TransformersText | OpenClipText


def _tokenize(tokenizer: Any, prompts: Sequence[str], length: int) -> Any:
    options = {"padding": "max_length", "truncation": True, "return_tensors": "pt"}
    return tokenizer(list(prompts), max_length=length, **options)["input_ids"]


def clip_text_model(checkpoint: Mapping[str, Any], quick_gelu: bool, path: Path) -> Any:
    """A `transformers` CLIP text model with these weights. The image tower is never touched."""
    from transformers import CLIPTextConfig, CLIPTextModelWithProjection

    stored = checkpoint.get("state_dict", checkpoint)
    state = {key.removeprefix("module.").removeprefix("text."): t for key, t in stored.items()}
    if "text_projection" not in state:
        raise ModelError(f"{path} holds no CLIP text model (no tensor named text_projection)")
    width, outputs = state["text_projection"].shape
    depth = sum(k.startswith("transformer.") and k.endswith("ln_1.bias") for k in state)
    weights = {
        "embeddings.token_embedding.weight": state["token_embedding.weight"],
        "embeddings.position_embedding.weight": state["positional_embedding"],
    }
    layers = {"ln_1": "layer_norm1", "ln_2": "layer_norm2", "attn.out_proj": "self_attn.out_proj"}
    layers |= {"mlp.c_fc": "mlp.fc1", "mlp.c_proj": "mlp.fc2"}
    for leaf in ("weight", "bias"):
        weights[f"final_layer_norm.{leaf}"] = state[f"ln_final.{leaf}"]
        for n in range(depth):
            source, target = f"transformer.resblocks.{n}", f"encoder.layers.{n}"
            for theirs, ours in layers.items():
                weights[f"{target}.{ours}.{leaf}"] = state[f"{source}.{theirs}.{leaf}"]
            thirds = state[f"{source}.attn.in_proj_{leaf}"].chunk(3)
            for name, third in zip("qkv", thirds, strict=True):
                weights[f"{target}.self_attn.{name}_proj.{leaf}"] = third
    sizes: dict[str, Any] = {
        "vocab_size": len(state["token_embedding.weight"]),
        "max_position_embeddings": len(state["positional_embedding"]),
        "hidden_size": width,
        "intermediate_size": len(state["transformer.resblocks.0.mlp.c_fc.bias"]),
        "projection_dim": outputs,
        "num_hidden_layers": depth,
        "num_attention_heads": width // 64,
        "hidden_act": "quick_gelu" if quick_gelu else "gelu",
        "eos_token_id": len(state["token_embedding.weight"]) - 1,
    }
    model = CLIPTextModelWithProjection(CLIPTextConfig(**sizes))
    model.text_model.load_state_dict(weights)
    model.text_projection.load_state_dict({"weight": state["text_projection"].T})
    return model.eval()
