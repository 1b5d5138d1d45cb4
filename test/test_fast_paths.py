"""int8, fewer tokens, our own image tower and the renderer, each against the plain way."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import views as stand_ins
from benchmarks.encoders import Plain, stand_in
from uniadapter_ros import load_encoder
from uniadapter_ros.encoders import devices, fast_path, int8, published, render, style, views
from uniadapter_ros.encoders.base import probe_clouds
from uniadapter_ros.encoders.catalog import MODELS
from uniadapter_ros.encoders.layers import lookup_in
from uniadapter_ros.encoders.merging import Merger
from uniadapter_ros.encoders.probes import SENSOR, probe_objects, probe_photo
from uniadapter_ros.encoders.thinning import RENDERING_TOKENS, Thinning
from uniadapter_ros.encoders.vision import vision_network
from uniadapter_ros.errors import ModelError
from uniadapter_ros.evaluation.archives import read_archive
from uniadapter_ros.geometry.sampling import to_unit_sphere
from uniadapter_ros.geometry.visibility import draw_triangle
from uniadapter_ros.objects.preparation import sample_of
from uniadapter_ros.objects.scene import lone_object
from uniadapter_ros.recognition.channel import embed_samples
from uniadapter_ros.settings import Settings
from uniadapter_ros.support import storage

needs_int8 = pytest.mark.skipif(not devices.cpu_has_int8(), reason="needs an x86 processor with AVX2")
TINY = {**stand_ins.VIT_B_16, "hidden_size": 96, "intermediate_size": 100, "num_hidden_layers": 3}


def point_encoder(family="uni3d-ti", **settings):
    model = replace(MODELS[family], depth=2, groups=32, points=2048)
    checkpoint = stand_in(model)
    return published.build(model, checkpoint, Settings(device="cpu", **settings)), Plain(
        model, checkpoint, "cpu"
    )


def error_of(found, expected):
    return ((found - expected).norm(dim=-1) / expected.norm(dim=-1)).max()


@needs_int8
@given(st.integers(1, 9), st.integers(32, 130), st.floats(-12, 12))
def test_int8_follows_each_token_whatever_its_size(rows, width, exponent):
    torch.manual_seed(0)
    weight, x = torch.randn(40, width), torch.randn(2, rows, width)
    x[0, 0] *= 10**exponent
    layer = int8.Int8Dense(weight, torch.zeros(40))
    assert error_of(layer(x), x @ weight.T) < 0.03
    assert not layer(torch.zeros(1, width)).any()


@needs_int8
def test_an_outlying_channel_leaves_the_others_their_levels(monkeypatch):
    torch.manual_seed(0)
    weight, x = torch.randn(64, 256), torch.randn(20, 256)
    x[:, 7] = 100
    weight[:, 7] = 0
    rotated = int8.Int8Dense(weight, torch.zeros(64))(x)
    monkeypatch.setattr(int8, "_ROTATION", torch.eye(int8._SPAN))
    unrotated = int8.Int8Dense(weight, torch.zeros(64))(x)
    assert error_of(rotated, x @ weight.T) < 0.7 * error_of(unrotated, x @ weight.T)


@needs_int8
@pytest.mark.full
def test_int8_does_not_saturate_without_vnni():
    code = "import torch; from uniadapter_ros.encoders.int8 import Int8Product; "
    code += (
        "weight = torch.tensor([[1.0, 1], [-1, -1], [1, 0], [1, -1]]).repeat(8, 32); x = torch.ones(8, 64); "
    )
    code += "torch.testing.assert_close(Int8Product(weight)(x), x @ weight.T, rtol=0.01, atol=0.01)"
    environment = {**os.environ, "ONEDNN_MAX_CPU_ISA": "AVX2"}
    subprocess.run([sys.executable, "-c", code], env=environment, cwd=Path(__file__).parents[1], check=True)


@needs_int8
@pytest.mark.parametrize("family", ["uni3d-ti", "ulip2-xyz", "openshape-vitb32"])
def test_a_cloud_in_int8_agrees_with_float32_and_ignores_its_batch(family):
    encoder, plain = point_encoder(family, precision="int8")
    clouds = [probe_clouds(3, count)[n] for n, count in enumerate([20, 1500, 2048])]
    together = encoder.encode(clouds)
    assert "in int8" in encoder.description
    assert (together * plain.encode(clouds)).sum(1).min() >= 0.99
    assert np.array_equal(together[1], encoder.encode(clouds[1:2])[0])
    assert len(encoder.embed(clouds[:1], parts=True)[0].parts) == 3


@needs_int8
@pytest.mark.parametrize("fault", ["missing", "slow", "wrong"])
def test_int8_that_fails_gives_way_to_the_next_precision(monkeypatch, caplog, fault):
    monkeypatch.setattr(devices, "cpu_has_bfloat16", lambda: False)
    if fault == "missing":
        monkeypatch.setattr(torch.ops, "onednn", object())
    elif fault == "slow":
        monkeypatch.setattr(int8, "_SLOWEST", 0)
    else:
        monkeypatch.setattr(int8, "_SIGNED", 1)
    encoder, plain = point_encoder()
    assert encoder.description == "uni3d-ti on cpu in float32" and "does not run in int8" in caplog.text
    assert np.allclose(encoder.encode(probe_clouds(2)), plain.encode(probe_clouds(2)), atol=1e-5)


@needs_int8
def test_merging_that_fails_the_check_leaves_int8_alone(monkeypatch):
    monkeypatch.setattr(Merger, "before_block", lambda _, block, tokens: [tokens.flip(2)])
    assert point_encoder(precision="int8")[0].description == "uni3d-ti on cpu in int8"


def test_a_path_that_blurs_close_embeddings_is_refused_whatever_its_cosine():
    expected = np.array([[1, 0.01], [1, -0.01]]) / np.hypot(1, 0.01)
    fast_path.check_agreement(expected, expected, 0.999)
    with pytest.raises(ModelError, match="differences between objects"):
        fast_path.check_agreement(expected[::-1], expected, 0.999)
    with pytest.raises(ModelError, match="cosine"):
        fast_path.check_agreement(expected * np.nan, expected, 0.999)


@given(st.integers(2, 70), st.floats(0.05, 1), st.integers(0, 1))
def test_merging_keeps_the_sum_of_the_tokens_and_the_fixed_ones(count, share, fixed):
    torch.manual_seed(0)
    tokens = torch.randn(1, count, 5)
    merger = Merger(count, [share], fixed)
    merged, doubled = merger.before_block(0, tokens, 2 * tokens)
    sizes = merger.attention_bias.exp().flatten()
    assert torch.allclose(sizes @ merged[0], tokens[0].sum(0), atol=1e-4)
    assert torch.equal(merged[0, :fixed], tokens[0, :fixed]) and torch.allclose(doubled, 2 * merged)
    assert len(sizes) < count or share * count > count - 8 or count < 8


@pytest.mark.parametrize("kind", stand_ins.KINDS)
def test_merging_equal_tokens_changes_nothing(kind):
    checkpoint = stand_ins.stand_in(kind, TINY)
    positions = checkpoint.tensors["vision_model.embeddings.position_embedding.weight"]
    positions[-98:] = positions[-196:-98]  # so the lower half of the picture repeats the upper
    network = vision_network(checkpoint.facts["config"], lookup_in(checkpoint.tensors), 224)
    picture = torch.rand(1, 3, 112, 224, generator=torch.Generator().manual_seed(0)).repeat(1, 1, 2, 1)
    merger = Merger(len(positions), [1, 0.8, 0.6], network.class_tokens)
    assert torch.allclose(network(picture, merger=merger), network(picture), atol=1e-5)
    assert merger.attention_bias.numel() == 120


def test_thinning_keeps_every_patch_of_the_object():
    checkpoint = stand_ins.stand_in("siglip", TINY)
    network = vision_network(checkpoint.facts["config"], lookup_in(checkpoint.tensors), 224)
    thinning, kept = Thinning(network), []
    network.register_forward_pre_hook(lambda _, inputs: kept.append(inputs[1].tolist()))
    picture = torch.ones(1, 3, 224, 224)
    picture[0, 1, 20, 40:70] = 0.9
    thinning.rendering(picture)
    thinning.rendering(picture / 2)
    assert {16, 17, 18} <= set(kept[0]) and len(kept[0]) == RENDERING_TOKENS[0]
    assert sorted(kept[1]) == list(range(196))


@pytest.mark.parametrize("kind", stand_ins.KINDS)
@pytest.mark.parametrize("size", [64, 96])
def test_our_image_tower_gives_what_transformers_does(tiny_models, kind, size):
    checkpoint = views.read(MODELS["clip-views"], str(tiny_models[kind]))
    torch.manual_seed(0)
    checkpoint.tensors = {key: x + 0.1 * torch.randn_like(x) for key, x in checkpoint.tensors.items()}
    pictures = torch.rand(3, 3, size, size)
    ours = vision_network(checkpoint.facts["config"], lookup_in(checkpoint.tensors), size)
    assert torch.allclose(ours(pictures), views.ImageTower(checkpoint)(pictures), atol=1e-5)


@pytest.mark.parametrize("kind", stand_ins.KINDS)
def test_a_graph_can_record_the_image_tower(kind):
    """It cannot record a value being read back, which the meta device refuses too."""
    config = stand_ins.stand_in(kind, TINY).facts["config"]
    with torch.device("meta"):
        network = vision_network(config, lambda _, shape: torch.empty(shape), 160).accelerated(torch.float16)
        assert len(network(torch.empty(2, 3, 160, 160))) == 2


def test_pictures_keep_their_order_through_the_threads_and_buffers_of_a_gpu():
    checkpoint = stand_ins.stand_in("siglip", TINY)
    encoder = stand_ins.encoder_of(checkpoint, device="cpu", precision="float32", view_size=64, batch_size=4)
    clouds, photos = probe_objects(), list(np.random.default_rng(0).random((5, 30, 30, 3)))
    expected = [each.views for each in encoder.embed(clouds)], encoder.embed_photos(photos)
    encoder._graphs = encoder._captured(encoder._example())
    encoder.device = torch.device("cuda")
    for found, own in zip(encoder.embed(clouds), expected[0], strict=True):
        assert np.allclose(found.views, own, atol=1e-5)
    assert np.allclose(encoder.embed_photos(photos), expected[1], atol=1e-5)


@given(st.integers(1, 60), st.booleans(), st.floats(0, 40))
def test_fans_cover_what_their_triangles_do(count, on_whole_pixels, reach):
    rng = np.random.default_rng(count)
    points = rng.uniform(4, 28, (count, 3))
    points[: count // 2, 1] = 4 if on_whole_pixels else points[: count // 2, 1]
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    neighbours = np.ascontiguousarray(distances.argsort(1)[:, :8])
    expected, depth = np.full((32, 32), 1e9), np.full((32, 32), 1e9, np.float32)
    for a, near in enumerate(neighbours):
        column, row = (points[a, :2] + 0.5).astype(int)
        expected[row, column] = min(expected[row, column], points[a, 2])
        for j in range(1, len(near), 2):
            for c in near[j + 1 :]:
                if max(distances[a, c], distances[near[j], c]) < reach:
                    draw_triangle(points, a, near[j], c, expected)
    render._rasterise(points, neighbours, reach, depth, np.zeros((3, 32 * 33), np.float32))
    assert np.allclose(depth, expected, atol=0.01)


@pytest.mark.parametrize(
    "xyz", [np.zeros((1, 3)), np.zeros((30, 3)), np.outer(np.linspace(-1, 1, 9), SENSOR), np.eye(3)]
)
def test_a_degenerate_cloud_is_pictured(xyz):
    cloud = np.column_stack([to_unit_sphere(xyz), np.random.default_rng(0).random(xyz.shape)])
    picture = render.Surface(cloud.astype(np.float32)).picture(SENSOR, 32)
    assert picture.shape == (32, 32, 3) and picture.min() >= 0 and picture.max() == 1


def test_the_style_names_the_model_that_it_was_measured_on():
    assert storage.read(style.STYLE, "style")[0]["fingerprint"] == style.MEASURED_ON


@pytest.mark.full
def test_the_default_siglip_stays_near_the_exact_one_on_real_objects(shared, siglip):
    fast, exact = (load_encoder("siglip-views", device="cpu", precision=p) for p in ("auto", "float32"))
    assert fast.fingerprint == exact.fingerprint == style.MEASURED_ON
    assert fast.thinned and not exact.thinned and fast.recipe != exact.recipe
    assert (fast.dtype == torch.int8) == devices.cpu_has_int8()
    clouds = read_archive(shared / "data/kinect_turntable.npz")[0][::200]
    samples = [sample_of(lone_object(cloud, Settings()), fast.model.points) for cloud in clouds]
    found, expected = (np.array([e.vector for e in embed_samples(each, samples)]) for each in (fast, exact))
    assert (found * expected).sum(1).mean() > 0.85
    assert np.array_equal(embed_samples(fast, samples[2:3])[0].vector, found[2])
    photo = probe_photo(render.Surface(probe_objects()[0]).picture(SENSOR, 224))
    assert (fast.embed_photos([photo]) * exact.embed_photos([photo])).sum() > 0.85
