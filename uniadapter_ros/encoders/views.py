"""Zero-shot encoders that show pictures of the cloud to a CLIP or SigLIP image model."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from uniadapter_ros.encoders.base import Checkpoint, Encoder, Viewpoints, probe_clouds
from uniadapter_ros.encoders.cameras import cameras
from uniadapter_ros.encoders.catalog import Model
from uniadapter_ros.encoders.devices import MIN_COSINE, pick_dtype
from uniadapter_ros.encoders.embedding import Embedding
from uniadapter_ros.encoders.render import Surface
from uniadapter_ros.encoders.style import Style
from uniadapter_ros.errors import ModelError
from uniadapter_ros.geometry.cloud import unit_colours
from uniadapter_ros.geometry.visibility import direction
from uniadapter_ros.settings import Settings
from uniadapter_ros.support import hub, open_clip
from uniadapter_ros.vocabulary.towers import TransformersText

_ADVICE = "Connect to the network once, or make a bundle on a workstation with `uniadapter prepare`."
_WRONG_MODEL = "`checkpoint` takes a hub name, or a folder with a CLIP or SigLIP model."
_PICTURES_A_PASS = {"cpu": 4, "cuda": 64}
_CLIP_PIXELS = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)

_log = logging.getLogger(__name__)


def read(model: Model, checkpoint: str) -> Checkpoint:
    """The image half of a model on the hub or in a folder."""
    assert isinstance(model.text, TransformersText)
    folder = Path(checkpoint).expanduser()
    source = str(folder.resolve()) if checkpoint and folder.is_dir() else checkpoint or model.text.source
    whole = _whole_model(hub.model_folder(source, _WRONG_MODEL if checkpoint else _ADVICE))
    config = whole.config
    tensors = {
        k: t for k, t in whole.state_dict().items() if k.startswith(("vision_model.", "visual_projection."))
    }
    # Two folders of one name may hold different models, whose class embeddings must not be mixed.
    marks = whole.text_model.final_layer_norm.weight.detach().double().sum().item()
    facts = {
        "config": config.to_dict(),
        "logit_scale": whole.logit_scale.exp().item(),
        "text_model": [source, f"{source} {marks:.6f}" if checkpoint else source],
    }
    return Checkpoint(source, tensors, facts)


def _whole_model(folder: Path) -> Any:
    transformers = hub.quiet_transformers()
    if hub.is_open_clip(folder):
        return open_clip.whole_model(folder)
    config = hub.pretrained(transformers.AutoConfig, folder, _WRONG_MODEL)
    if config.model_type not in ("clip", "siglip"):
        raise ModelError(f"{folder} is a {config.model_type} model. {_WRONG_MODEL}")
    return hub.pretrained(transformers.AutoModel, folder, _WRONG_MODEL)


class ImageTower(torch.nn.Module):
    """[B, 3, S, S] pictures from 0 to 1 -> [B, d] unit embeddings, at any size S."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__()
        transformers = hub.quiet_transformers()
        facts = dict(checkpoint.facts["config"])
        config = transformers.AutoConfig.for_model(facts.pop("model_type"), **facts)
        with torch.device("meta"):
            whole: Any = transformers.AutoModel.from_config(config)
        self.vision_model = whole.vision_model
        self.visual_projection = getattr(whole, "visual_projection", torch.nn.Identity())
        own = {key: checkpoint.tensors[key].float() for key in self.state_dict()}
        self.load_state_dict(own, assign=True)
        embeddings = self.vision_model.embeddings
        embeddings.position_ids = torch.arange(embeddings.num_positions)[None]
        self._config = config.vision_config
        self.width = config.vision_config.hidden_size
        self._pixels = _CLIP_PIXELS if config.model_type == "clip" else ((0.5,) * 3,) * 2
        self.eval().requires_grad_(False)

    def size_near(self, pixels: int) -> int:
        """The nearest whole number of patches, or for 0 the size that the model was trained at."""
        patch = self._config.patch_size
        return int(max(2, round((pixels or self._config.image_size) / patch)) * patch)

    def forward(self, pictures: Tensor, prompts: Tensor | None = None) -> Tensor:
        """[B, P, width] `prompts` join each picture's tokens."""
        mean, deviation = pictures.new_tensor(self._pixels)[..., None, None]
        with self.vision_model.embeddings.register_forward_hook(
            lambda _, __, tokens: None if prompts is None else torch.cat([tokens, prompts], 1)
        ):
            pooled = self.vision_model(
                (pictures - mean) / deviation, interpolate_pos_encoding=True
            ).pooler_output
        return functional.normalize(self.visual_projection(pooled).float())


class ViewsEncoder(Encoder):
    reads_photos = True

    def __init__(self, model: Model, checkpoint: Checkpoint, settings: Settings) -> None:
        super().__init__(model, checkpoint, settings)
        self._tower = ImageTower(checkpoint).to(self.device)
        self._views, self._style = settings.views, Style(self.fingerprint)
        self.size = self._tower.size_near(settings.view_size)
        probe = [Surface(probe_clouds(1)[0]).picture(direction(0.7, 0.4), self.size)]
        expected = self.see(probe)[0]
        self.dimension, self.dtype = len(expected), pick_dtype(settings.precision, self.device)
        if self.dtype != torch.float32 and not self.see(probe)[0] @ expected >= MIN_COSINE:
            _log.warning("%s disagrees with float32 in %s, so float32 is used", model.name, self.dtype)
            self.dtype = torch.float32

    @property
    def recipe(self) -> str:
        return f"{super().recipe} {self._views} {self.size}"

    def adjusted(self, class_embeddings: np.ndarray) -> np.ndarray:
        return self._style.classes(class_embeddings)

    @torch.inference_mode()
    def see(self, pictures: list[np.ndarray]) -> Tensor:
        """[S, S, 3] pictures -> [n, d], as the image model sees them."""
        batch = torch.from_numpy(np.stack(pictures)).to(self.device).permute(0, 3, 1, 2)
        half = self.dtype != torch.float32
        with torch.autocast(self.device.type, self.dtype if half else None, enabled=half):
            return torch.cat([self._tower(x) for x in batch.split(_PICTURES_A_PASS[self.device.type])])

    def embed_photos(self, photos: Sequence[np.ndarray]) -> np.ndarray:
        pictures = [_fitted(photo, self.size) for photo in photos]
        with self._lock:
            return self._style.views(self.see(pictures).cpu().numpy(), coloured=True)

    def _embed(self, clouds: list[np.ndarray], viewpoints: Viewpoints, parts: bool) -> list[Embedding]:
        surfaces = [Surface(cloud) for cloud in clouds]
        sides = [
            cameras(cloud, viewpoint, self._views)
            for cloud, viewpoint in zip(clouds, viewpoints, strict=True)
        ]
        pictures = [
            surface.picture(side, self.size)
            for surface, own in zip(surfaces, sides, strict=True)
            for side in own
        ]
        views = self.see(pictures).cpu().split([len(own) for own in sides])
        return [
            Embedding(self.fingerprint, self._style.views(own.numpy(), surface.coloured))
            for own, surface in zip(views, surfaces, strict=True)
        ]


def _fitted(photo: np.ndarray, size: int) -> np.ndarray:
    """A photograph as a [size, size, 3] picture from 0 to 1, its blank pixels filled in."""
    blank = ~photo.any(-1)
    rows, columns = ndimage.distance_transform_edt(blank, return_distances=False, return_indices=True)
    planes = torch.from_numpy(unit_colours(photo[rows, columns])).permute(2, 0, 1)
    resized = functional.interpolate(planes[None], size, mode="bicubic", antialias=True)
    return resized[0].permute(1, 2, 0).clamp(0, 1).numpy()


build = ViewsEncoder
