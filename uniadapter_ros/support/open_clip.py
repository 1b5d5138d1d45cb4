"""CLIP checkpoints in the layout of OpenAI, open_clip and SLIP, as `transformers` models."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from uniadapter_ros.errors import ModelError
from uniadapter_ros.support import hub
from uniadapter_ros.support.checkpoints import load_checkpoint

_HEAD_WIDTH = 64  # of every attention head, unless the configuration gives another
_LAYERS = {
    "ln_1": "layer_norm1",
    "ln_2": "layer_norm2",
    "attn.out_proj": "self_attn.out_proj",
    "mlp.c_fc": "mlp.fc1",
    "mlp.c_proj": "mlp.fc2",
}

State = Mapping[str, Any]


def whole_model(folder: Path) -> Any:
    """Both towers, from a folder in open_clip's layout."""
    from transformers import CLIPConfig, CLIPModel

    state, settings, path = _read(folder)
    if "visual.ln_pre.weight" not in state or "visual.proj" not in state:
        raise ModelError(f"{path} holds no vision transformer of OpenAI's design, the only kind that is read")
    text_weights, text_sizes = _text_tower(state, settings["quick_gelu"], path)
    head_width = settings["vision_cfg"].get("head_width", _HEAD_WIDTH)
    image_weights, image_sizes = _image_tower(state, settings["quick_gelu"], head_width)
    sizes = {"text_config": text_sizes, "vision_config": image_sizes}
    model = CLIPModel(CLIPConfig(projection_dim=text_sizes["projection_dim"], **sizes))
    model.load_state_dict({**text_weights, **image_weights, "logit_scale": state["logit_scale"]})
    return model.eval()


def text_model_in(folder: Path) -> Any:
    """The text tower alone, from such a folder."""
    state, settings, path = _read(folder)
    return text_model(state, settings["quick_gelu"], path)


def text_model(checkpoint: State, quick_gelu: bool, path: Path) -> Any:
    """A text model with the weights that were read from `path`. The image tower is never touched."""
    from transformers import CLIPTextConfig, CLIPTextModelWithProjection

    stored = checkpoint.get("state_dict", checkpoint)
    state = {key.removeprefix("module.").removeprefix("text."): tensor for key, tensor in stored.items()}
    weights, sizes = _text_tower(state, quick_gelu, path)
    model = CLIPTextModelWithProjection(CLIPTextConfig(**sizes))
    model.load_state_dict(weights)
    return model.eval()


def _read(folder: Path) -> tuple[State, dict[str, Any], Path]:
    """The tensors, the model's settings, and the file of the tensors."""
    try:
        settings = json.loads((folder / hub.OPEN_CLIP_CONFIG).read_text())["model_cfg"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise ModelError(f"cannot read {folder / hub.OPEN_CLIP_CONFIG}: {error!r}") from error
    paths = [folder / name for name in hub.OPEN_CLIP_WEIGHTS]
    path = next(filter(Path.is_file, paths), paths[0])
    return load_checkpoint(path), {"quick_gelu": False, **settings}, path


def _text_tower(state: State, quick_gelu: bool, path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """Its weights and its configuration."""
    if "text_projection" not in state:
        raise ModelError(f"{path} holds no CLIP text model (no tensor named text_projection)")
    weights, sizes = _transformer(state, "transformer", "text_model", quick_gelu, _HEAD_WIDTH)
    weights |= {
        "text_model.embeddings.token_embedding.weight": state["token_embedding.weight"],
        "text_model.embeddings.position_embedding.weight": state["positional_embedding"],
        "text_projection.weight": state["text_projection"].T,
        **_layer(state, "ln_final", "text_model.final_layer_norm"),
    }
    sizes |= {
        "vocab_size": len(state["token_embedding.weight"]),
        "max_position_embeddings": len(state["positional_embedding"]),
        "projection_dim": state["text_projection"].shape[1],
        "eos_token_id": len(state["token_embedding.weight"]) - 1,
    }
    return weights, sizes


def _image_tower(state: State, quick_gelu: bool, head_width: int) -> tuple[dict[str, Any], dict[str, Any]]:
    """Its weights and its configuration."""
    weights, sizes = _transformer(state, "visual.transformer", "vision_model", quick_gelu, head_width)
    weights |= {
        "vision_model.embeddings.class_embedding": state["visual.class_embedding"],
        "vision_model.embeddings.patch_embedding.weight": state["visual.conv1.weight"],
        "vision_model.embeddings.position_embedding.weight": state["visual.positional_embedding"],
        "visual_projection.weight": state["visual.proj"].T,
        **_layer(state, "visual.ln_pre", "vision_model.pre_layrnorm"),  # so spelled in transformers
        **_layer(state, "visual.ln_post", "vision_model.post_layernorm"),
    }
    patch = state["visual.conv1.weight"].shape[-1]
    patches_across = round((len(state["visual.positional_embedding"]) - 1) ** 0.5)
    return weights, sizes | {"patch_size": patch, "image_size": patch * patches_across}


def _transformer(
    state: State, theirs: str, ours: str, quick_gelu: bool, head_width: int
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The weights and the configuration of one tower's blocks."""
    depth = sum(key.startswith(f"{theirs}.") and key.endswith("ln_1.bias") for key in state)
    weights: dict[str, Any] = {}
    for n in range(depth):
        source = f"{theirs}.resblocks.{n}"
        target = f"{ours}.encoder.layers.{n}"
        for their_layer, our_layer in _LAYERS.items():
            weights |= _layer(state, f"{source}.{their_layer}", f"{target}.{our_layer}")
        for leaf in ("weight", "bias"):
            thirds = state[f"{source}.attn.in_proj_{leaf}"].chunk(3)
            for name, third in zip("qkv", thirds, strict=True):
                weights[f"{target}.self_attn.{name}_proj.{leaf}"] = third
    hidden, width = state[f"{theirs}.resblocks.0.mlp.c_fc.weight"].shape
    sizes = {
        "hidden_size": width,
        "intermediate_size": hidden,
        "num_hidden_layers": depth,
        "num_attention_heads": width // head_width,
        "hidden_act": "quick_gelu" if quick_gelu else "gelu",
    }
    return weights, sizes


def _layer(state: State, theirs: str, ours: str) -> dict[str, Any]:
    return {f"{ours}.{leaf}": state[f"{theirs}.{leaf}"] for leaf in ("weight", "bias")}
