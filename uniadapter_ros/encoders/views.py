"""Zero-shot encoders that show pictures of the cloud to a CLIP or SigLIP image model."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from uniadapter_ros.encoders.base import Checkpoint, Viewpoints
from uniadapter_ros.encoders.cameras import cameras
from uniadapter_ros.encoders.catalog import Model
from uniadapter_ros.encoders.embedding import Embedding
from uniadapter_ros.encoders.fast_path import FastEncoder
from uniadapter_ros.encoders.layers import lookup_in
from uniadapter_ros.encoders.probes import SENSOR, probe_objects, probe_photo
from uniadapter_ros.encoders.render import Surface
from uniadapter_ros.encoders.style import Style
from uniadapter_ros.encoders.thinning import Thinning
from uniadapter_ros.encoders.vision import PIXELS, VisionTransformer, size_near, vision_network
from uniadapter_ros.errors import ModelError
from uniadapter_ros.geometry.cloud import unit_colours
from uniadapter_ros.settings import Settings
from uniadapter_ros.support import checkpoints, hub, open_clip
from uniadapter_ros.vocabulary.towers import TransformersText

_ADVICE = "Connect to the network once, or make a bundle on a workstation with `uniadapter prepare`."
_WRONG_MODEL = "`checkpoint` takes a hub name, or a folder with a CLIP or SigLIP model."


def read(model: Model, checkpoint: str) -> Checkpoint:
    """The image half of a model on the hub or in a folder."""
    assert isinstance(model.text, TransformersText)
    folder = Path(checkpoint).expanduser()
    source = checkpoint or model.text.source
    if checkpoint and folder.is_dir():
        source = str(folder.resolve())
    advice = _WRONG_MODEL if checkpoint else _ADVICE
    config, state = _weights(hub.model_folder(source, advice), is_default=not checkpoint)
    tensors = {k: t for k, t in state.items() if k.startswith(("vision_model.", "visual_projection."))}
    # Two folders of one name may hold different models, whose class embeddings must not be mixed.
    marks = state["text_model.final_layer_norm.weight"].double().sum().item()
    facts = {
        "config": config.to_dict(),
        "logit_scale": state["logit_scale"].exp().item(),
        "text_model": [source, f"{source} {marks:.6f}" if checkpoint else source],
    }
    return Checkpoint(source, tensors, facts)


def _weights(folder: Path, is_default: bool) -> tuple[Any, Mapping[str, Tensor]]:
    """The configuration, and the tensors of both towers under transformers' names."""
    transformers = hub.quiet_transformers()
    if hub.is_open_clip(folder):
        whole = open_clip.whole_model(folder)
        return whole.config, whole.state_dict()
    config = hub.pretrained(transformers.AutoConfig, folder, _WRONG_MODEL)
    if config.model_type not in ("clip", "siglip"):
        raise ModelError(f"{folder} is a {config.model_type} model. {_WRONG_MODEL}")
    file = folder / "model.safetensors"
    if is_default and file.is_file():  # its layout is known, and importing the model's class takes seconds
        return config, checkpoints.load_checkpoint(file)
    whole = hub.pretrained(transformers.AutoModel, folder, _WRONG_MODEL)
    return whole.config, whole.state_dict()


class ImageTower(torch.nn.Module):
    """[B, 3, S, S] pictures from 0 to 1 -> [B, d] unit embeddings, at any size S.

    It is transformers' own model, which can be trained and prompted.
    """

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
        self._config = checkpoint.facts["config"]
        self.width = config.vision_config.hidden_size
        self._pixels = PIXELS[config.model_type]
        self.eval().requires_grad_(False)

    def size_near(self, pixels: int) -> int:
        return size_near(self._config, pixels)

    def forward(self, pictures: Tensor, prompts: Tensor | None = None) -> Tensor:
        """[B, P, width] `prompts` join each picture's tokens."""
        mean, deviation = pictures.new_tensor(self._pixels)[..., None, None]
        with self.vision_model.embeddings.register_forward_hook(
            lambda _, __, tokens: None if prompts is None else torch.cat([tokens, prompts], 1)
        ):
            output = self.vision_model((pictures - mean) / deviation, interpolate_pos_encoding=True)
        return functional.normalize(self.visual_projection(output.pooler_output).float())


class ViewsEncoder(FastEncoder):
    reads_photos = True
    _network: VisionTransformer

    def __init__(self, model: Model, checkpoint: Checkpoint, settings: Settings) -> None:
        super().__init__(model, checkpoint, settings)
        config = checkpoint.facts["config"]
        self.size = size_near(config, settings.view_size)
        self._views = settings.views
        self._style = Style(self.fingerprint)
        self._thinning: Thinning | None = None
        mug, chair, _ = (Surface(cloud).picture(SENSOR, self.size) for cloud in probe_objects())
        self._probes = [chair, probe_photo(mug)]
        plain = vision_network(config, lookup_in(checkpoint.tensors), self.size)
        expected = self._choose(settings.precision, plain, lambda: self.see(self._probes).numpy())
        self.dimension = expected.shape[1]
        # What thinning costs in accuracy is known for one model, at its own size.
        measured = self._style.applies and self.size == size_near(config, 0)
        if measured and self.fast and self.device.type == "cpu" and settings.precision != "float32":
            self._thinning = Thinning(self._network)

    @property
    def thinned(self) -> bool:
        return self._thinning is not None

    @property
    def recipe(self) -> str:
        return f"{super().recipe} {self._views} {self.size}"

    def adjusted(self, class_embeddings: np.ndarray) -> np.ndarray:
        return self._style.classes(class_embeddings)

    @torch.inference_mode()
    def see(self, pictures: Iterable[np.ndarray], photos: bool = False) -> Tensor:
        """[S, S, 3] renderings or photos -> [n, d] on the CPU, as the image model sees them."""
        # A CPU gains nothing from a batch, and a picture alone cannot depend on the others.
        count = 1 if self.device.type == "cpu" else self.batch_size
        waiting = iter(pictures)
        outputs = []
        while batch := list(islice(waiting, count)):
            outputs.append(self._pass(_planes(batch), photos))
        return torch.cat(outputs)

    def embed_photos(self, photos: Sequence[np.ndarray]) -> np.ndarray:
        with self._lock, self._painters() as each:
            seen = self.see(each(lambda photo: _fitted(photo, self.size), photos), photos=True)
        return self._style.views(seen.numpy(), coloured=True)

    def _embed(self, clouds: list[np.ndarray], viewpoints: Viewpoints, parts: bool) -> list[Embedding]:
        with self._painters() as each:
            staged = list(each(self._staged, clouds, viewpoints))
            shots = [(surface, side) for surface, sides in staged for side in sides]
            seen = self.see(each(lambda shot: shot[0].picture(shot[1], self.size), shots))
        views = seen.split([len(sides) for _, sides in staged])
        return [
            Embedding(self.fingerprint, self._style.views(own.numpy(), surface.coloured))
            for own, (surface, _) in zip(views, staged, strict=True)
        ]

    def _staged(self, cloud: np.ndarray, viewpoint: np.ndarray | None) -> tuple[Surface, list[np.ndarray]]:
        """A cloud's surface, and the sides to picture it from."""
        return Surface(cloud), cameras(cloud, viewpoint, self._views)

    @contextmanager
    def _painters(self) -> Iterator[Callable[..., Iterator[Any]]]:
        """A `map` for making pictures. To feed a GPU, it works ahead on every core."""
        if self.device.type == "cpu":
            yield map
            return
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            yield pool.map

    def _pass(self, pictures: Tensor, photos: bool) -> Tensor:
        if self._thinning:
            return self._thinning.photo(pictures) if photos else self._thinning.rendering(pictures)
        if self._graphs:
            return self._graphs(pictures)
        return self._network(pictures.to(self.device)).cpu()

    def _example(self) -> Sequence[Tensor]:
        return [_planes(self._probes)]


def _planes(pictures: Sequence[np.ndarray]) -> Tensor:
    """[S, S, 3] pictures -> [B, 3, S, S]."""
    return torch.from_numpy(np.stack([picture.transpose(2, 0, 1) for picture in pictures]))


def _fitted(photo: np.ndarray, size: int) -> np.ndarray:
    """A photograph as a [size, size, 3] picture from 0 to 1, its blank pixels filled in."""
    blank = ~photo.any(-1)
    if blank.any():
        rows, columns = ndimage.distance_transform_edt(blank, return_distances=False, return_indices=True)
        photo = photo[rows, columns]
    planes = torch.from_numpy(np.array(unit_colours(photo))).permute(2, 0, 1)
    resized = functional.interpolate(planes[None], size, mode="bicubic", antialias=True)
    return resized[0].permute(1, 2, 0).clamp(0, 1).numpy()


build = ViewsEncoder
