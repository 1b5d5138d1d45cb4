"""Several encoders at once. The slow one is a small random image model, which can be made to wait."""

import shutil
import threading

import numpy as np
import pytest
from support import class_folders, command, failure, row_of, shape

from uniadapter_ros import Classifier, Cloud, Frame, UniAdapterError, load_encoder
from uniadapter_ros.cache import file as cache_file
from uniadapter_ros.errors import ModelError
from uniadapter_ros.support import hub

NAMES = ["chair", "table", "sofa"]
TRIO = row_of([shape(name) for name in NAMES])


@pytest.fixture(scope="module")
def views(tiny_models):
    return load_encoder("clip-views", tiny_models["clip"], views=2)


@pytest.fixture
def both(encoder, views):
    return lambda **settings: Classifier([views, encoder], **{"classes": NAMES, **settings})


@pytest.fixture
def options(tiny_models):
    return "--encoder", "builtin+clip-views", "--checkpoint", tiny_models["clip"], "--views", 2


class Gate:
    """Lets an encoder through one call at a time, and notes the height of what it was given."""

    def __init__(self, encoder, monkeypatch):
        self.passes, self.entered, self.given, embed = (
            threading.Semaphore(0),
            threading.Semaphore(0),
            [],
            encoder.embed,
        )

        def gated(clouds, *rest):
            self.given += clouds
            self.entered.release()
            assert self.passes.acquire(timeout=30)
            return embed(clouds, *rest)

        monkeypatch.setattr(encoder, "embed", gated)


def frame(n, cloud=TRIO):
    return Frame([cloud], (10 + n) * 10**8, "map")


def counts(contents):
    channels = contents.summary()["channels"]
    return {each["encoder"]: sum(each["prototypes"].get("robust", {}).values()) for each in channels}


def test_each_encoder_is_a_channel_that_sees_what_it_would_alone(both, encoder, views):
    clouds = [shape(name, count=5000) for name in NAMES]
    together, alone = both(), [Classifier(each, classes=NAMES) for each in (encoder, views)]
    fused, *single = ([p.probabilities for p in each.classify(clouds)] for each in (together, *alone))
    assert together.encoder is encoder and not any(np.allclose(fused, each) for each in single)
    for each in alone:
        ours = together.snapshot().learned[each.encoder.fingerprint].states["robust"]
        assert np.array_equal(ours.rows["vectors"], each.recognizer.lead.adapter.state().rows["vectors"])


def test_an_embedding_does_not_depend_on_the_vocabulary(both):
    observation = both().classify([shape("lamp")])[0].observation
    first, second = (both(classes=classes).embed([observation])[0] for classes in (NAMES, ["mug", "bowl"]))
    assert all(np.array_equal(a.views, b.views) for a, b in zip(first, second, strict=True))
    assert [len(embedding.views) for embedding in first] == [1, 2]


def test_a_frame_in_no_hurry_gets_the_full_answer(both):
    expected = both().classify([shape(name) for name in NAMES])
    for tracking in (True, False):
        for ours, alone in zip(
            both(tracking=tracking).observe(frame(0, Cloud(shape("chair")))), expected, strict=False
        ):
            assert np.allclose(ours.probabilities, alone.probabilities)


def test_a_stream_is_answered_while_the_slow_encoder_works_and_its_evidence_joins(
    both, make, views, monkeypatch
):
    classifier, lead, full = both(), make(classes=NAMES), both().observe(frame(0))
    gate = Gate(views, monkeypatch)
    for n in range(5):
        hurried = classifier.observe(frame(n), hurry=lambda: True)
        assert [p.results for p in hurried] == [p.results for p in lead.observe(frame(n))]
    assert classifier.waiting == 3
    gate.passes.release(3)
    joined = classifier.observe(frame(5))
    assert len(gate.given) == 3 and not classifier.waiting
    assert np.allclose([p.probabilities for p in joined], [p.probabilities for p in full], atol=1e-3)


def test_new_and_doubtful_objects_are_served_first(both, views, monkeypatch):
    classifier, gate = both(adapter="none", use_size=False, reject_unknown=False), Gate(views, monkeypatch)
    sizes = {"chair": 1100, "laptop": 1200, "table": 1300}  # by which the gate tells them apart
    cloud = row_of([shape(name, count=count) for name, count in sizes.items()])
    first = classifier.observe(frame(0, cloud), hurry=lambda: True)
    gate.passes.release(3)
    classifier.observe(frame(1, cloud))
    by_doubt = sorted(first, key=lambda prediction: round(prediction.confidence, 2))
    assert [round(len(given), -2) for given in gate.given] == [p.observation.count for p in by_doubt]
    assert by_doubt[0].observation.count == sizes["laptop"]


def test_slow_evidence_about_an_object_that_has_gone_reaches_no_other(both, make, views, monkeypatch):
    classifier, gate = both(adapter="none"), Gate(views, monkeypatch)
    classifier.observe(frame(0, row_of([shape("chair")])), hurry=lambda: True)
    assert gate.entered.acquire(timeout=30)
    table = row_of([0.7 * shape("table")])
    classifier.observe(frame(1, table), hurry=lambda: True)
    gate.passes.release()
    assert gate.entered.acquire(timeout=30)  # the chair is done, and the table under way
    (prediction,) = classifier.observe(frame(2, table), hurry=lambda: True)
    gate.passes.release()
    assert prediction.results == make(classes=NAMES, adapter="none").observe(frame(0, table))[0].results
    assert classifier.close(30)


def test_a_change_of_classes_needs_no_encoder(both, encoder, views, monkeypatch):
    classifier, classes = both(adapter="none"), ["sofa", "chair", "bed", "table"]
    classifier.observe(frame(0))
    expected = both(adapter="none", classes=classes).observe(frame(0))
    for each in (encoder, views):
        monkeypatch.setattr(each, "embed", None)
    classifier.update(classes=classes)
    assert [p.results for p in classifier.observe(frame(1))] == [p.results for p in expected]


def test_a_failing_slow_encoder_costs_a_stream_only_its_evidence(both, views, monkeypatch, caplog):
    monkeypatch.setattr(views, "embed", lambda *_: 1 / 0)
    classifier = both()
    assert [p.label for p in classifier.observe(frame(0), hurry=lambda: False)] == NAMES
    assert "clip-views failed on an object" in caplog.text
    with pytest.raises(ModelError, match="clip-views failed"):
        both().observe(frame(0))


def test_one_file_holds_all_channels_and_any_of_them_can_open_it(both, make, tmp_path, capsys):
    together, path = both(), tmp_path / "a"
    together.observe(frame(0))
    together.teach(shape("vase"), "urn")
    together.save(path)
    alone = make()
    alone.load(path)
    alone.classify([shape("lamp")])
    alone.save(path)
    assert counts(cache_file.read(path)) == {"builtin": 4, "clip-views": 3}
    again = both()
    again.load(path)
    assert again.classify([shape("vase", 1)])[0].label == "urn"
    other = make()
    other.classify([shape("bowl")])
    other.save(tmp_path / "b")
    assert (
        command(capsys, "cache", "merge", tmp_path / "b", path, "-o", tmp_path / "c")["encoder"]
        == "builtin+clip-views"
    )
    assert counts(cache_file.read(tmp_path / "c")) == {"builtin": 5, "clip-views": 3}


def test_bundles_hold_several_encoders_and_can_be_joined(both, options, tmp_path, capsys, monkeypatch):
    folder, classes = tmp_path / "c++ builds", ("--classes", ",".join(NAMES))
    command(capsys, "prepare", *options, *classes, "-o", folder / "both.bundle")
    command(
        capsys, "prepare", *options[2:], "--encoder", "clip-views", *classes, "-o", folder / "views.bundle"
    )
    expected = both().classify([shape("chair")])[0].probabilities
    shutil.rmtree(tmp_path / "cache")
    monkeypatch.setattr(hub, "pretrained", None)
    for encoder in (
        f"{folder}/both.bundle",
        f"{folder}/views.bundle + builtin",
        f"builtin+{folder}/views.bundle",
    ):
        robot = Classifier(encoder)
        assert robot.classes == NAMES and len(robot.encoders) == 2
        assert np.allclose(robot.classify([shape("chair")])[0].probabilities, expected, atol=0.03)


def test_teach_and_evaluate_take_several_encoders(options, tmp_path, capsys):
    folder, path = class_folders(tmp_path / "data", ["mug", "vase"], 2), tmp_path / "a"
    (folder / "vase").rename(folder / "urn")
    assert len(command(capsys, "teach", folder, *options, "--cache", path)["taught"]) == 4
    command(capsys, "export", folder, tmp_path / "bag")
    runs = []
    for output in ("first", "second"):
        results = command(
            capsys, "evaluate", tmp_path / "bag", *options, "--cache", path, "-o", tmp_path / output
        )
        assert {row["accuracy"] for row in results["rows"]} == {100}
        runs.append((tmp_path / output / "predictions.csv").read_text())
    assert runs[0] == runs[1] and "encode with clip-views, per object" in results["latency_ms"]


def test_mistakes_in_a_list_of_encoders(tmp_path, capsys):
    for given, cause in (
        ({"encoder": "builtin+siglip"}, "no encoder 'siglip'"),
        ({"encoder": "builtin+"}, "no encoder ''"),
        ({"encoder": "builtin+Builtin"}, "same weights twice"),
        ({"encoder": "uni3d-s+uni3d-b", "checkpoint": "model.pt"}, "which encoder it is for"),
    ):
        with pytest.raises(UniAdapterError, match=cause):
            Classifier(**given)
    assert "twice" in failure(capsys, "prepare", "--encoder", "builtin+builtin", "-o", tmp_path / "a.bundle")


def test_an_object_may_change_before_the_slow_encoder_has_seen_it(both, views, monkeypatch):
    classifier, gate = both(), Gate(views, monkeypatch)
    vase = Cloud(shape("vase", at=(3, 0, 0)))  # it keeps the encoder busy, so the chair's job is withdrawn
    classifier.observe(frame(0, vase), hurry=lambda: True)
    assert gate.entered.acquire(timeout=30)
    classifier.observe(frame(1, Cloud(shape("chair"))), hurry=lambda: True)
    turned = Cloud(shape("chair", yaw=1.5))
    classifier.observe(frame(2, turned), hurry=lambda: True)
    gate.passes.release(9)
    assert classifier.observe(frame(3, turned))[0].label == "chair"
