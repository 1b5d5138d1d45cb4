"""Every encoder, as data."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from uniadapter_ros.support.hub import HubFile
from uniadapter_ros.vocabulary import prompts
from uniadapter_ros.vocabulary.towers import OpenClipText, TextModel, TransformersText


@dataclass(frozen=True)
class Model:
    """What an encoder expects of its input, and the text space it lands in."""

    name: str
    family: str
    text: TextModel
    points: int
    templates: tuple[str, ...] = prompts.POINT_CLOUD
    up: str = "z"
    grey: float = 0.4
    guesses_names: bool = False  # it makes do without its text model, for names that it does not know


@dataclass(frozen=True, kw_only=True)
class PatchModel(Model):
    """A published transformer over groups of points."""

    file: HubFile
    dimension: int
    width: int
    depth: int
    heads: int
    hidden: int
    groups: int = 512
    group_size: int = 64
    radius: float | None = None  # ball groups; None means nearest neighbours
    colour: bool = True


BUILTIN_WEIGHTS = Path(__file__).with_name("builtin.safetensors")
SIGLIP = "google/siglip-base-patch16-224"
CLIP = "timm/vit_base_patch16_clip_224.openai"
BUILTIN = Model("builtin", "builtin", TransformersText(SIGLIP, SIGLIP), 1024)


def _open_clip(repository: str, quick_gelu: bool = False) -> OpenClipText:
    return OpenClipText(HubFile(repository, "open_clip_model.safetensors"), quick_gelu)


_EVA = _open_clip("timm/eva02_enormous_patch14_plus_clip_224.laion2b_s9b_b144k")
_BIG_G = _open_clip("laion/CLIP-ViT-bigG-14-laion2B-39B-b160k")
_VIT_L = _open_clip("timm/vit_large_patch14_clip_224.openai", quick_gelu=True)
_VIT_B = _open_clip("timm/vit_base_patch32_clip_224.openai", quick_gelu=True)
_SLIP_FILE = "pretrained-weights/ulip/image-text-encoder/slip_base_100ep.pt"
_SLIP = OpenClipText(HubFile("auniquesun/Point-PRC", _SLIP_FILE, kind="dataset"), quick_gelu=True)

_SHA256 = {
    "uni3d-ti": "6ff7e821e6997cb814b529e6dc3b224ad8349500471c8517e491685a718688e0",
    "uni3d-s": "9a6342fda2245f00fa0200eb7fc667ee67fee9a953c82961e04d242130a3350f",
    "uni3d-b": "bb533f918957e939f0e500376bef5166437883443da10fd9adccde0d1b512fba",
    "uni3d-l": "540a3cafac52c251cbda1844d109bc598f142b4f5a2118db87cd722b01800c20",
    "uni3d-g": "aa1f163bb8c34d7eb4bbb7187e8aaf78879b29df02d08acfbeb0671e2a218c3f",
    "openshape-vitb32": "491a08f1922713df67099dfb7ffceaa6e039fd3953f99f80ecd7178d727c7f3f",
    "ulip2-xyzrgb": "a4b5ed9799d5841a1646e0fb7d24cb8dcdd3b3e6fab2e2575de2531f71274adb",
}
_REVISIONS = {
    "BAAI/Uni3D": "3d8233b76aa350d72f6213ecd2123c2026b42355",
    "SFXX/ulip": "3f33d96e6bfec2a793d06acf0df4c591ddd47489",
    "OpenShape/openshape-pointbert-vitb32-rgb": "47e04daac585b2ce1cbbc72a42c0bf11971acddd",
}


def _published(name: str, repository: str, path: str, **facts: Any) -> PatchModel:
    family = name.partition("-")[0]
    kind = "dataset" if family == "ulip2" else "model"
    file = HubFile(repository, path, _REVISIONS.get(repository), _SHA256.get(name), kind)
    return PatchModel(name, family, file=file, **{"points": 10_000, "up": "y", **facts})


def _uni3d(size: str, **facts: Any) -> PatchModel:
    name = f"uni3d-{size}"
    path = f"modelzoo/{name}/model.pt"
    return _published(name, "BAAI/Uni3D", path, text=_EVA, dimension=1024, **facts)


def _openshape(size: str, **facts: Any) -> PatchModel:
    repository = f"OpenShape/openshape-pointbert-{size}-rgb"
    facts = {"width": 512, "depth": 12, "heads": 8, "hidden": 1024, **facts}
    facts = {"groups": 64, "group_size": 256, "radius": 0.4, **facts}
    return _published(f"openshape-{size}", repository, "model.pt", **facts)


def _ulip(size: str, variant: str, **facts: Any) -> PatchModel:
    path = f"ULIP-2/pretrained_models/ULIP-2-PointBERT-{variant}-pretrained.pt"
    facts = {"width": 384, "heads": 6, "hidden": 1536, "group_size": 32, **facts}
    return _published(f"ulip2-{size}", "SFXX/ulip", path, **facts)


_XYZ = "8k-xyz-pc-slip_vit_b-objaverse"
_XYZRGB = "10k-xyzrgb-pc-vit_g-objaverse_shapenet"
PUBLISHED = (
    _uni3d("ti", width=192, depth=12, heads=3, hidden=512),
    _uni3d("s", width=384, depth=12, heads=6, hidden=1024),
    _uni3d("b", width=768, depth=12, heads=12, hidden=2048),
    _uni3d("l", width=1024, depth=24, heads=16, hidden=2730),
    _uni3d("g", width=1408, depth=40, heads=16, hidden=6144),
    _openshape(
        "vitg14", text=_BIG_G, dimension=1280, up="z", hidden=1536, groups=384, group_size=64, radius=0.2
    ),
    _openshape("vitl14", text=_VIT_L, dimension=768),
    _openshape("vitb32", text=_VIT_B, dimension=512),
    _ulip("xyz", _XYZ, text=_SLIP, dimension=512, depth=12, points=8192, colour=False),
    _ulip("xyzrgb", _XYZRGB, text=_BIG_G, dimension=1280, depth=18),
)

VIEWS = (
    Model("siglip-views", "views", TransformersText(SIGLIP, SIGLIP), 8192, prompts.PICTURE),
    Model("clip-views", "views", TransformersText(CLIP, CLIP), 8192, prompts.PICTURE),
)
# What `auto` stands for: a lead that needs no download, and the image model that joins it.
AUTO = "auto"
AUTO_LEAD = replace(BUILTIN, guesses_names=True)
AUTO_IMAGE = VIEWS[0]
# Made by `uniadapter finetune`, and loaded only from its bundle.
FINETUNED = Model("clipoint3d", "clipoint", TransformersText(SIGLIP, SIGLIP), 1024, ("a depth map of a {}.",))
MODELS: dict[str, Model] = {model.name: model for model in (BUILTIN, *VIEWS, *PUBLISHED)}
