import argparse
import importlib.util
import json
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from support import command, failure, shape, tiny_tokenizer

from benchmarks import gpu
from benchmarks.encoders import stand_in
from uniadapter_ros import Classifier, Cloud, Frame, load_encoder
from uniadapter_ros.encoders import devices, published, views
from uniadapter_ros.encoders.base import probe_clouds
from uniadapter_ros.encoders.catalog import MODELS, PUBLISHED
from uniadapter_ros.encoders.graphs import FixedBatches
from uniadapter_ros.encoders.transformer import PatchTransformer
from uniadapter_ros.errors import ModelError
from uniadapter_ros.geometry.sampling import farthest_points, to_unit_sphere
from uniadapter_ros.geometry.visibility import one_sided
from uniadapter_ros.settings import Settings
from uniadapter_ros.support import hub
from uniadapter_ros.support.numerics import unit
from uniadapter_ros.vocabulary.towers import OpenClipText, TransformersText

SMALL = replace(MODELS["uni3d-ti"], depth=2, groups=32, points=2048)
QUICK = ("uni3d-ti", "openshape-vitb32")


def container(name, tensors):
    """As each family's authors publish it."""
    if name.startswith("uni3d"):
        return {"module": {key: tensor.half() for key, tensor in tensors.items()}}
    if name in ("openshape-vitl14", "openshape-vitb32"):
        return {"tau": torch.ones(1), **{f"pc_encoder.{key}": tensor for key, tensor in tensors.items()}}
    extras = (
        {"args": argparse.Namespace(lr=0.1), "best_acc1": np.float64(1)} if name.startswith("ulip") else {}
    )
    return {"state_dict": {f"module.{key}": tensor for key, tensor in tensors.items()}, "epoch": 3, **extras}


@pytest.mark.parametrize(
    "name", [pytest.param(m.name, marks=[] if m.name in QUICK else pytest.mark.full) for m in PUBLISHED]
)
def test_golden_vectors(shared, tmp_path, name):
    spec = importlib.util.spec_from_file_location("fill_weights", shared / "encoders/fill_weights.py")
    spec.loader.exec_module(filler := importlib.util.module_from_spec(spec))
    weights = filler.fill_weights(json.loads((shared / f"encoders/{name}.keys.json").read_text()))
    torch.save(
        container(name, {key: torch.from_numpy(array) for key, array in weights.items()}),
        tmp_path / "model.pt",
    )
    del weights
    golden, encoder = (
        np.load(shared / f"encoders/{name}.golden.npz"),
        load_encoder(name, tmp_path / "model.pt", "cpu", "float32"),
    )
    (tmp_path / "model.pt").unlink()
    assert encoder.fast
    assert np.linalg.norm(encoder.encode(golden["clouds"]) - unit(golden["embeddings"]), axis=1).max() <= 2e-5
    for cloud, centres in zip(golden["clouds"], golden["centre_indices"], strict=True):
        assert np.array_equal(
            farthest_points(cloud[:, :3].copy(), len(centres), encoder._network.excluded), centres
        )


def small(family="uni3d-ti", **settings):
    model = replace(MODELS[family], depth=2, groups=32, points=2048)
    return published.build(
        model, stand_in(model), Settings(device="cpu", **{"precision": "float32", **settings})
    )


@pytest.mark.parametrize("family", ["uni3d-ti", "uni3d-b", "ulip2-xyz", "openshape-vitg14"])
def test_batches_parts_and_half_precision_agree_with_one_cloud_in_float32(family):
    clouds, encoder = [probe_clouds(3, count)[n] for n, count in enumerate([20, 1500, 2048])], small(family)
    expected = np.concatenate([encoder.encode([cloud]) for cloud in clouds])
    embeddings = encoder.embed(clouds, parts=True)
    assert all(len(embedding.parts) == 3 for embedding in embeddings)
    assert np.allclose([embedding.vector for embedding in embeddings], expected, atol=1e-5)
    half = small(family, precision="bfloat16")
    assert half.dtype == torch.bfloat16 and (half.encode(clouds) * expected).sum(1).min() >= 0.999


@pytest.mark.parametrize("model", PUBLISHED, ids=lambda model: model.name)
def test_the_fast_path_never_reads_a_value_back(model):
    """A CUDA graph cannot record such a read, and the meta device refuses it too."""
    with torch.device("meta"):
        network = published.network_of(model, lambda _, shape: torch.empty(shape)).accelerated(torch.float16)
        assert network(torch.empty(2, model.points, 6), torch.empty(2, model.groups, 3)).shape == (
            2,
            1,
            model.dimension,
        )


def test_fixed_batches_pad_without_changing_results():
    encoder, clouds = small(), list(probe_clouds(5))
    expected = encoder.encode(clouds)
    examples = published.network_inputs(encoder._network, clouds[:1], 2048)
    encoder._graphs = FixedBatches(encoder._network, examples, 16, torch.device("cpu"))
    assert encoder._graphs.sizes == [1, 2, 4, 8, 16]
    for count in (5, 3, 1):
        assert np.allclose(encoder.encode(clouds[-count:]), expected[-count:], atol=1e-5)


@pytest.mark.parametrize("fault", ["raises", "disagrees"])
def test_a_faulty_fast_path_gives_way_to_the_plain_one(monkeypatch, caplog, fault):
    expected, accelerated = small().encode(probe_clouds(2)), PatchTransformer.accelerated

    def faulty(self, dtype):
        fast = accelerated(self, dtype)
        fast.head.bias = fast.head.bias[:5] if fault == "raises" else fast.head.bias + 9
        return fast

    monkeypatch.setattr(PatchTransformer, "accelerated", faulty)
    encoder = small()
    assert "plain one is used" in caplog.text and np.allclose(
        encoder.encode(probe_clouds(2)), expected, atol=1e-5
    )


def test_out_of_memory_shrinks_the_batch(monkeypatch):
    encoder, clouds = small(), probe_clouds(9)
    expected, features = encoder.encode(clouds), encoder._embed

    def limited(batch, *rest):
        if len(batch) > room:
            raise torch.cuda.OutOfMemoryError
        return features(batch, *rest)

    monkeypatch.setattr(encoder, "_embed", limited)
    room = 3
    assert np.allclose(encoder.encode(clouds), expected, atol=1e-5) and encoder.batch_size == 2
    room = 0
    with pytest.raises(ModelError, match="too little memory"):
        encoder.encode(clouds)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_on_the_gpu():
    assert not gpu.check("cuda")


@pytest.mark.full
def test_the_gpu_command_needs_only_four_libraries():
    blocked = [
        "safetensors",
        "yaml",
        "platformdirs",
        "pytest",
        "transformers",
        "huggingface_hub",
        "open3d",
        "rosbags",
    ]
    code = f"import sys; sys.modules.update(dict.fromkeys({blocked})); from benchmarks import gpu; "
    code += "sizes = {**gpu.views.VIT_B_16, 'num_hidden_layers': 1, 'image_size': 64}; "
    code += "assert len(list(gpu.rows('cpu', ['openshape-vitb32'], sizes, [2]))) >= 10; "
    code += "sys.exit('; '.join(gpu.check('cpu', ['openshape-vitb32'], sizes)) or 0)"
    assert (
        subprocess.run(
            [sys.executable, "-c", code], cwd=os.path.dirname(os.path.dirname(__file__))
        ).returncode
        == 0
    )


def test_an_unused_gpu_is_reported(monkeypatch, caplog):
    monkeypatch.setattr(devices, "_GPU_SIGNS", [__file__])
    devices.pick_device("cpu")
    assert "GPU is present but unused" in caplog.text


@pytest.mark.parametrize("up", ["y", "z"])
def test_the_pipeline_gives_each_model_its_own_up_axis_grey_and_count(encoder, monkeypatch, up):
    model = replace(MODELS["uni3d-ti"], depth=1, groups=32, points=2048, up=up, grey=0.25)
    second = published.build(model, stand_in(model), Settings(device="cpu", precision="float32"))
    embed, given = second.embed, []
    monkeypatch.setattr(second, "embed", lambda clouds, *rest: given.extend(clouds) or embed(clouds, *rest))
    classifier = Classifier([encoder, second], classes=[], remove_strays=False)
    lamp = shape("lamp", count=3000)
    classifier.classify([lamp])
    classifier.observe(Frame([Cloud(lamp)], frame_id="map"))
    Classifier(second, classes=[], remove_strays=False).teach(lamp, "mine")
    above_centre = np.mean(lamp[:, 2] > lamp[:, 2].mean())
    for cloud in given[:3]:
        assert cloud.shape == (2048, 6) and np.all(cloud[:, 3:] == 0.25)
        assert "xyz"[np.ptp(cloud[:, :3], axis=0).argmax()] == up
        assert np.mean(cloud[:, "xyz".index(up)] > 0) == pytest.approx(above_centre, abs=0.03)
    assert len(given) >= 3 and abs(above_centre - 0.5) > 0.05  # so upside down would show
    assert [model.name for model in PUBLISHED if model.up == "z"] == ["openshape-vitg14"]


class RunsCode:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_wrong_files_say_what_to_do(tmp_path):
    path = tmp_path / "model.pt"
    for prepare, cause in (
        (lambda: None, "no checkpoint file"),
        (
            lambda: torch.save(container("uni3d", stand_in(MODELS["uni3d-ti"]).tensors), path),
            "It fits uni3d-ti",
        ),
        (lambda: path.write_bytes(path.read_bytes()[:9999]), "download it again"),
        (lambda: torch.save({"a": torch.ones(1)}, path), "right file is https://huggingface.co/BAAI/Uni3D"),
        (lambda: torch.save({"module": RunsCode(tmp_path / "ran")}, path), "could run code"),
    ):
        prepare()
        with pytest.raises(ModelError, match=cause):
            load_encoder("uni3d-s", path)
    assert not (tmp_path / "ran").exists()


def test_downloads_are_pinned_and_checked(tmp_path, monkeypatch):
    constants = pytest.importorskip("huggingface_hub.constants")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(ModelError, match=r"cannot download .*3d8233b7.*`checkpoint`"):
        load_encoder("uni3d-s")
    file = MODELS["uni3d-s"].file
    local = tmp_path / "models--BAAI--Uni3D/snapshots" / file.revision / file.name
    local.parent.mkdir(parents=True)
    local.write_bytes(b"something else")
    with pytest.raises(ModelError, match="expected SHA-256"):
        load_encoder("uni3d-s")
    assert hub.download(replace(file, sha256=hub.file_digest(local)), "") == local


@pytest.mark.parametrize("quick", [False, True])
def test_the_open_clip_text_layout(tmp_path, quick):
    pytest.importorskip("transformers")
    torch.manual_seed(0)
    activation = (lambda x: x * torch.sigmoid(1.702 * x)) if quick else "gelu"
    layer = torch.nn.TransformerEncoderLayer(128, 2, 256, 0, activation, batch_first=True, norm_first=True)
    state = {
        "token_embedding.weight": torch.randn(30, 128),
        "positional_embedding": torch.randn(77, 128),
        "text_projection": torch.randn(128, 16),
    }
    state |= {
        "ln_final.weight": torch.ones(128),
        "ln_final.bias": torch.zeros(128),
        "visual.proj": torch.ones(3),
    }
    for key, tensor in layer.state_dict().items():
        for ours, theirs in (
            ("self_attn", "attn"),
            ("norm", "ln_"),
            ("linear1", "mlp.c_fc"),
            ("linear2", "mlp.c_proj"),
        ):
            key = key.replace(ours, theirs)
        state[f"transformer.resblocks.0.{key}"] = tensor
    torch.save(
        {"state_dict": {f"module.{key}": tensor for key, tensor in state.items()}}, tmp_path / "clip.pt"
    )
    tiny_tokenizer(tmp_path)
    x = state["token_embedding.weight"][[28, 2, 3, 29]] + state["positional_embedding"][:4]
    x = layer(x[None], torch.nn.Transformer.generate_square_subsequent_mask(4))[0, -1]
    expected = (torch.nn.functional.layer_norm(x, [128]) @ state["text_projection"]).detach()
    assert np.allclose(
        OpenClipText(tmp_path / "clip.pt", quick, str(tmp_path)).embed(["ab", "a longer one"])[0],
        expected,
        atol=1e-3,
    )


@pytest.mark.full
def test_clip_in_open_clips_layout_gives_what_open_clip_does(shared):
    """The expected values are open_clip's, for the same crop and prompt."""
    from PIL import Image

    encoder = load_encoder("clip-views", "timm/vit_base_patch32_clip_224.openai", "cpu", "float32")
    photo = Image.open(shared / "data/frames/washington_table/01-color.png").convert("RGB")
    picture = np.asarray(photo.crop((200, 100, 424, 324)), np.float32) / 255
    (text,) = encoder.model.text.embed(["a photo of a mug."])
    assert np.allclose(
        encoder.see([picture])[0, :4], [0.0154573, 0.0437777, -0.0123457, -0.0014845], atol=1e-5
    )
    assert np.allclose(
        text[:4] / np.linalg.norm(text), [0.0105154, 0.0426882, -0.008972, -0.0013317], atol=1e-5
    )


@pytest.mark.parametrize("kind", ["clip", "siglip"])
def test_text_is_embedded_once_and_a_bundle_needs_no_model(tiny_models, tmp_path, capsys, monkeypatch, kind):
    embed, prompts = TransformersText.embed, []
    monkeypatch.setattr(
        TransformersText, "embed", lambda self, texts: prompts.append(texts) or embed(self, texts)
    )
    settings = {"checkpoint": tiny_models[kind], "templates": "a {}", "views": 2}
    source = Classifier("clip-views", classes="chair, sofa | couch", **settings)
    source.update(classes="chair, sofa | couch, mug")
    assert prompts == [["a chair", "a sofa", "a couch"], ["a mug"]]
    options = [word for name, value in settings.items() for word in (f"--{name}", value)]
    command(
        capsys,
        "prepare",
        "--encoder",
        "clip-views",
        "--classes",
        "chair, sofa | couch, mug",
        "--top-k",
        2,
        *options,
        "-o",
        tmp_path / "r.bundle",
    )
    assert len(prompts) == 2

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "robot"))
    monkeypatch.setattr(hub, "pretrained", None)
    robot = Classifier(tmp_path / "r.bundle")
    assert (robot.classes, robot.settings.top_k, robot.encoder.fingerprint) == (
        source.classes,
        2,
        source.encoder.fingerprint,
    )
    assert np.allclose(
        *(each.classify([shape("mug")])[0].probabilities for each in (robot, source)), atol=0.03
    )
    assert Classifier(tmp_path / "r.bundle", top_k=5, classes="sofa, mug").settings.top_k == 5


def test_bundles_of_the_other_families(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(
        OpenClipText, "embed", lambda _, texts: np.random.default_rng(0).normal(size=(len(texts), 512))
    )
    torch.save(
        container("openshape-vitb32", stand_in(MODELS["openshape-vitb32"]).tensors), tmp_path / "model.pt"
    )
    for options in (
        {"encoder": "openshape-vitb32", "checkpoint": tmp_path / "model.pt"},
        {"encoder": "builtin"},
    ):
        command(
            capsys,
            "prepare",
            *(f"--{k}={v}" for k, v in options.items()),
            "--classes",
            "chair,table",
            "-o",
            tmp_path / "r.bundle",
        )
        robot, source = Classifier(tmp_path / "r.bundle"), Classifier(classes="chair,table", **options)
        assert robot.encoder.fingerprint == source.encoder.fingerprint
        assert np.allclose(
            *(each.classify([shape("chair")])[0].probabilities for each in (robot, source)), atol=0.01
        )
    assert "not overwritten" in failure(capsys, "prepare", "-o", tmp_path / "model.pt")


def test_a_single_view_is_pictured_from_the_sensor():
    whole, sensor = to_unit_sphere(shape("sofa", count=4000)), np.array([3.0, -4, 2])
    assert len(views.cameras(whole, sensor, 4)) == len(views.cameras(whole, None, 4)) == 4
    assert views.cameras(one_sided(whole, sensor, 0.03), sensor, 4) == [sensor]


@pytest.mark.full
def test_siglip_names_real_objects_zero_shot(shared, siglip, capsys, tmp_path):
    results = command(
        capsys,
        "evaluate",
        shared / "data/kinect_turntable.npz",
        "--encoder",
        "siglip-views",
        "--use-size=false",
        "--limit",
        30,
        "-o",
        tmp_path,
    )
    assert results["rows"][0]["accuracy"] >= 55
