import numpy as np
import pytest
import torch
from support import class_folders, command, failure, shape

from uniadapter_ros import Classifier, load_encoder, make_adapter
from uniadapter_ros.adapters import robust
from uniadapter_ros.adapters.gate import Gate
from uniadapter_ros.cli import main
from uniadapter_ros.encoders.base import probe_clouds
from uniadapter_ros.encoders.clipoint import confident_views, stacked
from uniadapter_ros.encoders.depth_maps import depth_maps, view_axes
from uniadapter_ros.errors import StorageError
from uniadapter_ros.geometry.sampling import to_unit_sphere
from uniadapter_ros.support import storage
from uniadapter_ros.support.numerics import unit
from uniadapter_ros.training import builtin, clipoint, finetune, gate
from uniadapter_ros.training.augment import augment
from uniadapter_ros.training.corpus import Shape, near_copies
from uniadapter_ros.training.days import Day, random_day
from uniadapter_ros.training.progress import Progress
from uniadapter_ros.training.streams import OUTSIDE, Stream, simulated_teacher

NAMES = ["bottle", "table", "sofa"]


def stop_after(monkeypatch, saves):
    save, done = Progress.save, []

    def saving(self, step):
        save(self, step)
        done.append(step)
        if len(done) == saves:
            raise KeyboardInterrupt

    monkeypatch.setattr(Progress, "save", saving)
    return done


def test_augmented_clouds_stay_usable():
    rng = np.random.default_rng(0)
    for n in range(300):
        xyz = augment(to_unit_sphere(shape(NAMES[n % 3], count=1024)), rng)
        assert 30 <= len(xyz) <= 1024 and np.linalg.norm(xyz, axis=1).max() == pytest.approx(1)


def test_near_copies_are_found_in_any_pose():
    protected = [to_unit_sphere(shape(name, 0)) for name in ("chair", "sofa")]
    candidates = [to_unit_sphere(shape("chair", 1)[:, [2, 0, 1]] * 3), to_unit_sphere(shape("stool"))]
    assert near_copies(candidates, protected) == [True, False]


@pytest.mark.full
def test_the_builtin_recipe_learns_and_resumes(tmp_path, monkeypatch):
    shapes = [
        Shape(to_unit_sphere(shape(name, n, 400)), name, "generated") for name in NAMES for n in range(40)
    ]
    rng = np.random.default_rng(0)
    text = dict(zip(NAMES, unit(1 + 0.3 * rng.normal(size=(3, 768))).astype("f4"), strict=True))
    arguments = shapes, np.zeros((120, 768), "f4"), text, tmp_path, tmp_path / "weights", 12
    monkeypatch.setattr(builtin, "BATCH", 12)
    saves = stop_after(monkeypatch, 5)
    with pytest.raises(KeyboardInterrupt):
        builtin.train(*arguments)
    builtin.train(*arguments)
    assert saves == list(range(1, 13))
    classifier = Classifier(load_encoder("builtin", tmp_path / "weights"), classes=NAMES, adapter="none")
    assert [p.label for p in classifier.classify([shape(name, 99) for name in NAMES])] == NAMES


def biased_stream(classes, count):
    """An encoder that favours its first class."""
    rng = np.random.default_rng(0)
    text, labels = np.eye(classes, 16, dtype="f4"), rng.integers(classes, size=count)
    samples = 0.02 * text[labels] + 0.025 * text[0] + np.eye(16)[15] + 0.005 * rng.normal(size=(count, 16))
    samples[:, :15] += 0.2 * rng.normal(size=(count, 15)) * (np.arange(15) >= classes)
    return Stream(unit(samples).astype("f4"), labels, text)


@pytest.mark.parametrize("classes", [4, 10])  # fewer and more than the candidates
def test_the_gate_learns_to_remove_a_bias_and_runs_as_it_was_fitted(classes, tmp_path, monkeypatch):
    stream = biased_stream(classes, 600)
    day = Day(stream, np.zeros((600, classes)), stream[:0])
    recorded = gate.record([day], 600, np.random.default_rng(0))
    network = gate.fit(recorded, 150)
    network.gate().write(tmp_path / "gate")
    fitted = Gate.read(tmp_path / "gate")
    monkeypatch.setattr(robust, "shipped_gate", lambda: fitted)
    adapter = make_adapter("robust", stream.class_embeddings)
    scores = np.array([adapter.step(embedding) for embedding in stream.embeddings])
    assert np.mean(stream.logits.argmax(1) == stream.labels) < 0.6
    assert np.mean(scores.argmax(1) == stream.labels) > 0.8
    with torch.no_grad():
        corrections, sharpness = network(recorded)
    best = ((recorded.logits + corrections) * sharpness)[:, :-1].topk(2).values
    margins = np.diff(np.sort(scores[1:])[:, -2:])[:, 0]
    assert np.allclose(margins[20:], (best[:, 0] - best[:, 1])[20:], atol=1e-2)  # once the cache is warm


def test_a_gate_fitted_to_other_evidence_is_refused(tmp_path):
    storage.write(tmp_path / "gate", "gate", {"inputs": ["bias"]}, {})
    with pytest.raises(StorageError, match="other evidence"):
        Gate.read(tmp_path / "gate")


def test_days_have_newcomers_strangers_and_a_teacher():
    source, rng = biased_stream(10, 400), np.random.default_rng(0)
    days = [random_day([source], rng) for _ in range(100)]
    for day in days:
        assert np.allclose(np.linalg.norm(day.stream.class_embeddings, axis=1), 1, atol=1e-4)
        assert day.opinions.shape == day.stream.logits.shape and OUTSIDE not in day.newcomers.labels
    assert any(len(day.newcomers) and len(set(day.stream.labels)) <= 3 for day in days)
    assert any(OUTSIDE in day.stream.labels for day in days)
    assert 10 < sum(day.opinions.any() for day in days) < 50


def test_the_simulated_teacher_is_calibrated_and_errs_by_object():
    objects = np.arange(400).repeat(2)
    stream = biased_stream(10, 400)[objects]
    opinions = simulated_teacher(stream, 0.75, np.random.default_rng(0))
    wrong = opinions.argmax(1) != stream.labels
    assert wrong.mean() == pytest.approx(0.25, abs=0.01)
    assert opinions.max(1).mean() == pytest.approx(0.75, abs=0.05)
    assert wrong[1::2][wrong[::2]].mean() > 0.6


def test_depth_maps_are_upright_and_darker_where_nearer():
    maps = depth_maps(stacked([to_unit_sphere(shape("table"))]), view_axes(10), 64)[:, 0]
    assert maps.shape == (10, 64, 64) and maps[:, 0, 0].eq(1).all() and maps.min() < 0.05
    assert (maps[0, :32] < 0.99).sum() > (maps[0, 32:] < 0.99).sum()  # the top is wider than the legs
    assert maps[8, 32, 32] < maps[9, 32, 32] - 0.2  # the top is near from above, and far from below


def test_view_selection_and_losses():
    pytest.importorskip("ot")
    assert confident_views(torch.tensor([[[9.0, 0], [1, 0], [0, 5], [0, 0]]])).flatten().tolist() == [
        0.5,
        0,
        0.5,
        0,
    ]
    corners = torch.eye(3)
    assert clipoint.sinkhorn_divergence(corners, corners.flip(0)) == pytest.approx(0, abs=1e-3)
    assert clipoint.sinkhorn_divergence(corners[[0, 0]], corners[[0, 1]]) == pytest.approx(
        2**0.5 / 2, abs=0.01
    )
    batch = clipoint.Batch.of(corners[:2, None], 2 * torch.eye(64)[None], corners, 1.0)
    losses, shares = (
        clipoint.alignment_losses(batch, batch, corners, 1.0, clipoint.LOSSES),
        corners[0].softmax(0),
    )
    doubt = float(-(shares * shares.log()).sum())
    expected = {
        "ortho": 48,
        "conf": 2 * doubt,
        "ot": 0,
        "proto": (doubt / np.log(3) - 1) * np.log(float(shares[0])),
    }
    assert {name: float(loss) for name, loss in losses.items()} == pytest.approx(expected, abs=1e-3)


@pytest.fixture
def arguments(tiny_models, tmp_path):
    pytest.importorskip("peft")
    source = class_folders(tmp_path / "source", NAMES, 4)

    def made(kind, target, *more):
        backbone = "--encoder", "clip-views", "--checkpoint", tiny_models[kind], "--views", 2
        return "finetune", "--source", source, "--target", target, *backbone, "--pairs", 6, *more

    return made


@pytest.mark.parametrize(("kind", "variant"), [("clip", "B"), ("siglip", "V"), ("siglip", "T")])
@pytest.mark.full
def test_finetuning_gives_a_bundle_that_the_pipeline_loads(
    arguments, tmp_path, capsys, monkeypatch, kind, variant
):
    train, probe, expected = finetune.train, probe_clouds(2), []

    def train_and_look(student, *rest):
        train(student, *rest)
        assert any(p.any() for name, p in student.named_parameters() if "lora_B" in name)
        with torch.no_grad():
            views, transforms = student.eval().image(stacked(list(probe)))
            expected.append(
                clipoint.Batch.of(views, transforms, student.text(student.image.query), student.scale).logits
            )

    monkeypatch.setattr(finetune, "train", train_and_look)
    command(capsys, "export", class_folders(tmp_path / "robot", NAMES, 2, 50), tmp_path / "bag")
    options = "--variant", variant, "--epochs", 15 if variant == "V" else 2, "--losses", "ortho,proto,ot"
    run = arguments(kind, tmp_path / "bag", *options, "--learning-rate", 0.003, "-o", tmp_path / "out.bundle")
    assert command(capsys, *run)["target"] == 6
    classifier = Classifier(tmp_path / "out.bundle")
    cosines = classifier.encoder.encode(probe) @ classifier.recognizer.lead.adapter.class_embeddings.T
    assert np.allclose(cosines / classifier.encoder.temperature, expected[0], rtol=0.02, atol=0.1)
    assert b"lora" not in (tmp_path / "out.bundle").read_bytes()
    predictions = classifier.classify([shape(name, 99, yaw=1) for name in NAMES])
    assert classifier.classes == sorted(NAMES) and classifier.fill[0]
    if variant == "V":  # the one that is trained long enough to learn
        assert [p.label for p in predictions] == NAMES


@pytest.mark.full
def test_finetuning_is_seeded_resumes_exactly_and_reads_no_target_label(
    arguments, tmp_path, capsys, monkeypatch
):
    points = np.array([shape(name, 9) for name in NAMES])
    np.savez(tmp_path / "a.npz", points=points, labels=np.array([{}, {}, {}]))  # reading these would fail
    run = arguments(
        "clip",
        tmp_path / "a.npz",
        "--epochs",
        3,
        "--text-every",
        2,
        "--variant",
        "B",
        "-o",
        tmp_path / "out.bundle",
    )
    command(capsys, *run)
    expected = load_encoder(tmp_path / "out.bundle")
    monkeypatch.setattr(finetune, "_SAVE_EVERY", 0)
    saves = stop_after(monkeypatch, 2)
    assert main(list(map(str, run))) == 130 and saves == [2, 4]  # as after Ctrl-C
    assert "other data or options" in failure(capsys, *run, "--seed", 1)
    command(capsys, *run)
    assert saves == [2, 4, 6] and load_encoder(tmp_path / "out.bundle").fingerprint == expected.fingerprint
    assert "no shapes of: lamp" in failure(capsys, *run, "--classes", "sofa, lamp")
