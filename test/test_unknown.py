"""Strangers: called unknown whatever the classes, and kept out of the cache."""

from dataclasses import replace

import numpy as np
import pytest
from scenes import box
from support import command, row_of, shape

from benchmarks.real import percent, score
from benchmarks.real_sets import real_sets
from uniadapter_ros import Classifier, Frame, Pose
from uniadapter_ros.encoders import load_encoders
from uniadapter_ros.recognition.evidence import Belief
from uniadapter_ros.tracking.spell import _steadied
from uniadapter_ros.vocabulary.class_lists import parse_classes
from uniadapter_ros.vocabulary.everyday import everyday
from uniadapter_ros.vocabulary.kin import kin_of

WALL = box((3.5, 0.04, 2.5))
FLOOR = box((5.5, 4, 0.02))


@pytest.mark.parametrize(
    ("classes", "own", "strangers"),
    [
        ("furniture", "chair", [WALL, FLOOR, shape("bottle")]),
        ("bottle", "bottle", [shape("chair"), shape("bowl")]),
        ("warehouse, bowl", "bowl", [shape("sofa"), shape("chair")]),
    ],
)
def test_strangers_are_unknown_with_ranked_labels_behind_and_are_not_learned(make, classes, own, strangers):
    classifier = make(classes=classes)
    for prediction in classifier.classify(strangers):
        assert prediction.label == "unknown" and prediction.confidence > 0.5 and prediction.reason
        assert len(prediction.results) == 1 + min(5, len(classifier.classes))
    classifier.observe(Frame([row_of(strangers, pitch=9)], pose=Pose()))
    assert classifier.fill[0] == 0
    assert classifier.classify([shape(own)])[0].label == own and classifier.fill[0] == 1
    classifier.update(reject_unknown=False)
    assert "unknown" not in {prediction.label for prediction in classifier.classify(strangers)}


@pytest.mark.parametrize(
    ("typed", "no_rivals"),
    [
        ("couch", ["sofa", "loveseat"]),
        ("mug", ["cup", "travel mug"]),
        ("red office chair", ["office chair", "chair"]),
    ],
)
def test_kin_of_a_class_cannot_veto_it(typed, no_rivals):
    table, rivals = everyday(), kin_of(parse_classes([typed])).rivals
    assert not rivals[[table.row(name) for name in no_rivals]].any()
    assert rivals[[table.row(name) for name in ("wall", "floor", "scrap", "banana")]].all()


def test_with_every_thing_listed_nothing_breaks(make):
    (prediction,) = make(classes=everyday().names, adapter="none").classify([shape("chair")])
    assert "chair" in prediction.label and 0 <= prediction.unknown_chance < 0.5


def test_a_taught_stranger_has_its_name(make):
    classifier = make(classes="bottle")
    classifier.teach(shape("chair"), "seat 4")
    assert [p.label for p in classifier.classify([shape("chair", 1), shape("sofa")])] == ["seat 4", "unknown"]


def test_unknown_competes_with_all_names_together_and_a_close_call_changes_no_label():
    def belief(*chances):
        return Belief(["a", "b"], np.array(chances))

    assert belief(0.3, 0.25, 0.45).best == 0
    assert _steadied(belief(0.28, 0.24, 0.48), 2).best == 2
    assert _steadied(belief(0.22, 0.25, 0.53), 0).best == 0
    assert _steadied(belief(0.2, 0.1, 0.7), 0).best == 2


def test_evaluate_reports_accuracy_with_and_without_rejection(tmp_path, capsys):
    for name, cloud in ("chair", shape("chair")), ("table", shape("table")), ("table", shape("table") / 20):
        (tmp_path / "set" / name).mkdir(parents=True, exist_ok=True)
        np.save(tmp_path / "set" / name / f"{np.ptp(cloud):.2f}.npy", cloud)
    options = ["--encoder", "builtin", "--methods", "none", "--adapter", "none", "-o", tmp_path / "out"]
    (row,) = command(capsys, "evaluate", tmp_path / "set", *options)["rows"]
    assert (round(row["accuracy"]), row["accuracy_without_rejection"]) == (67, 100)


@pytest.mark.full
def test_the_default_on_real_sensors(shared, siglip):
    """On 40 objects of each set, so the floors lie well below the figures of benchmarks/real.py."""
    floors = {
        "table top, Kinect": 60,
        "table top, with photos": 90,
        "household, YCB": 80,
        "room furniture": 55,
        "ground LiDAR": 75,
        "mugs under mug alone": 90,
        "walls and floors under furniture": 80,
        "furniture and tableware under warehouse": 75,
        "other tableware under mug": 85,
    }
    encoders, _ = load_encoders({})
    assert [encoder.model.name for encoder in encoders] == ["builtin", "siglip-views"]
    reached = {
        real.title: percent(
            score(replace(real, objects=real.objects[:40]), Classifier(encoders, classes=real.classes))
        )
        for real in real_sets(shared / "data")
        if real.title in floors
    }
    assert all(reached[title] >= floor for title, floor in floors.items()), reached


@pytest.mark.full
def test_with_an_image_model_a_stream_learns_only_what_that_has_seen(siglip):
    classifier = Classifier(classes="furniture")
    cloud = row_of([shape("chair"), WALL], pitch=9)
    classifier.observe(Frame([cloud], 0, pose=Pose()), hurry=lambda: True)
    assert classifier.fill[0] == 0
    assert [p.label for p in classifier.observe(Frame([cloud], 10**8, pose=Pose()))] == ["chair", "unknown"]
    learned = classifier.snapshot().summary()["channels"]
    assert [sum(channel["prototypes"]["robust"].values()) for channel in learned] == [1, 1]


def test_a_supervised_encoders_names_may_be_spelled_in_any_way(encoder, monkeypatch):
    spelled = {name.replace(" ", "_").title(): vector for name, vector in encoder.known_classes.items()}
    monkeypatch.setattr(encoder, "known_classes", spelled)
    assert Classifier(encoder, classes="furniture").classify([shape("sofa")])[0].label == "sofa"
