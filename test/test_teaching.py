import threading

import numpy as np
import pytest
from scenes import box, coloured
from support import class_folders, command, failure, shape

from uniadapter_ros import Classifier, Cloud, Frame, UniAdapterError
from uniadapter_ros.cache.store import CacheStore
from uniadapter_ros.demo.furniture import MESHES
from uniadapter_ros.errors import ModelError
from uniadapter_ros.geometry.visibility import direction, one_sided
from uniadapter_ros.recognition import examples
from uniadapter_ros.recognition.matching import Matcher
from uniadapter_ros.ros import recent
from uniadapter_ros.ros.recent import Recent
from uniadapter_ros.vocabulary.towers import TransformersText


def label(classifier, points):
    return classifier.classify([points])[0].label


@pytest.mark.parametrize("name", ["part <7>, =é", "Table"])
def test_a_taught_name_holds_survives_reset_and_save_and_can_be_removed(make, tmp_path, name):
    classifier, other, given = make(), make(), "table" if name == "Table" else name
    example = classifier.teach(shape("chair"), name)
    classifier.reset()
    classifier.save(tmp_path / "a")
    other.load(tmp_path / "a")
    for each in (classifier, other):
        assert (
            label(each, shape("chair", 1, at=(4, 4, 0), yaw=2))
            == label(each, 1000 * shape("chair", 2))
            == given
        )
        assert [(e["id"], e["name"]) for e in each.taught()] == [(example, name)]
    assert classifier.forget(example) == other.forget(name.upper()) == 1
    assert label(classifier, shape("chair", 1)) == "chair" and not other.taught()


def test_teaching_one_class_leaves_the_others_alone(make):
    others = [shape(name) for name in MESHES if name != "vase"]
    classifier = make()
    for seed in range(5):
        classifier.teach(shape("vase", seed), "urn")
    assert [p.label for p in classifier.classify(others)] == [p.label for p in make().classify(others)]


def test_a_mistaken_lesson_is_corrected_by_the_next(make):
    classifier = make()
    classifier.teach(shape("vase"), "jgu")
    classifier.teach(shape("vase"), "jug")
    (prediction,) = classifier.classify([shape("vase", 1)])
    assert prediction.label == "jug" and prediction.confidence > 0.9


def test_what_cannot_be_taught(make):
    for points, name, cause in (
        (np.eye(3), "a", "too few"),
        (shape("mug"), " ", "needs 1 to"),
        (shape("mug"), "unknown", "reserved"),
    ):
        with pytest.raises(UniAdapterError, match=cause):
            make().teach(points, name)


def test_examples_and_their_removal_follow_a_node_to_another_encoder(make, tiny_models):
    def session(classifier, action):
        store = CacheStore(classifier, "/robot/uniadapter")
        with store.teaching():
            result = action(classifier)
        store.close()
        return result

    session(make(), lambda c: c.teach(shape("mug"), "mine"))
    views = Classifier("clip-views", checkpoint=tiny_models["clip"], classes="chair, table")
    assert session(views, lambda c: (label(c, shape("mug")), c.forget("mine"))) == ("mine", 1)
    assert session(make(), lambda c: c.taught()) == []


def test_the_command_teaches_the_nodes_own_file(make, tmp_path, capsys):
    folder = class_folders(tmp_path / "parts", ["mug", "vase"], 2)
    (folder / "vase").rename(folder / "urn")
    assert [e["name"] for e in command(capsys, "teach", folder)["taught"]] == ["mug", "mug", "urn", "urn"]
    assert (
        len(command(capsys, "teach", "--forget", "mug")["taught"])
        == len(command(capsys, "teach", "--list")["taught"])
        == 2
    )
    classifier = make()
    store = CacheStore(classifier, "/uniadapter")
    assert label(classifier, shape("vase", 7)) == "urn"
    assert "in use" in failure(capsys, "teach", folder)
    store.close()
    assert "--name" in failure(capsys, "teach", folder / "mug")


def side_of(name, degrees, seed=0):
    xyz = shape(name, seed, 6000)
    return one_sided(xyz, direction(np.radians(degrees), 0.5), 0.02)


def test_teaching_a_folder_twice_changes_nothing(make, tmp_path, capsys):
    folder, path = tmp_path / "parts/seat", tmp_path / "a"
    folder.mkdir(parents=True)
    for degrees in (0, 90, 180, 270):
        np.save(folder / f"{degrees}.npy", side_of("chair", degrees))
    outcomes = []
    for _ in range(2):
        taught = command(capsys, "teach", folder.parent, "--cache", path)["taught"]
        classifier = make()
        classifier.load(path)
        outcomes.append(
            (taught, [p.results for p in classifier.classify(side_of("chair", d) for d in (45, 135))])
        )
    assert outcomes[0] == outcomes[1] and len(outcomes[0][0]) == 4


def test_views_that_are_nearly_alike_do_not_shorten_a_classs_reach(make):
    def reach(angles):
        classifier = make()
        for seed, degrees in enumerate(angles):
            classifier.teach(side_of("bookshelf", degrees, seed), "seat")
        return classifier.recognizer.matcher.spread(classifier.classes.index("seat")).form_reach

    varied = reach([0, 90, 270])
    assert varied > 1.1
    assert reach([0, 90, 270, *(side + turn for side in (0, 90, 270) for turn in (1, 3, 6))]) >= varied - 0.05


@pytest.mark.parametrize("given", ["prediction", "points"])
def test_a_correction_covers_every_view_of_the_object(make, tmp_path, given):
    classifier, views = make(), [side_of("chair", degrees) for degrees in (20, 35, 50)]
    for n, (view, name) in enumerate(zip(views, ["TYPO", "TYPO", "seat"], strict=True)):
        (prediction,) = classifier.observe(Frame([Cloud(view)], (10 + n) * 10**8, "map"))
        last = classifier.teach(prediction if given == "prediction" else view, name)
    classifier.save(tmp_path / "a")
    restarted = make()
    restarted.load(tmp_path / "a")
    assert label(restarted, views[0]) == "seat" and "TYPO" not in restarted.classes
    restarted.forget(last)
    assert label(restarted, views[0]) == "TYPO"


@pytest.mark.parametrize(
    "second", [(0.22, 0.165, 0.11), (0.22, 0.15, 0.1), (0.25, 0.15, 0.1), (0.15, 0.15, 0.15)]
)
def test_another_part_in_the_same_place_corrects_nothing(make, second):
    classifier = make()
    for n, sides in enumerate([(0.2, 0.15, 0.1), second]):
        (prediction,) = classifier.observe(Frame([Cloud(box(sides, n))], (10 + n) * 10**8, "map"))
        classifier.teach(prediction, f"part {n}")
    assert [example["name"] for example in classifier.taught()] == ["part 0", "part 1"]


def test_the_last_word_holds_also_when_it_repeats_the_first(make):
    classifier = make()
    for name in ("jug", "urn", "jug"):
        classifier.teach(shape("vase"), name)
        assert label(classifier, shape("vase", 1)) == name


@pytest.mark.parametrize("others", [[], ["chair", "table"]])
def test_a_listed_name_that_is_taught_rests_on_its_examples(make, monkeypatch, tmp_path, capsys, others):
    monkeypatch.setattr(TransformersText, "embed", None)
    classifier, classes = make(), ["Part_7", *others]
    classifier.teach(box((0.2, 0.1, 0.05)), "part 7")
    classifier.update(classes=classes)
    assert classifier.classes == classes and label(classifier, box((0.2, 0.1, 0.05), 1)) == "Part_7"
    assert {p.label for p in classifier.classify(map(shape, MESHES))} == {*others, "unknown"}
    classifier.save(tmp_path / "a")
    np.save(tmp_path / "part.npy", box((0.2, 0.1, 0.05), 2))
    (named,) = command(
        capsys, "classify", tmp_path / "part.npy", "--cache", tmp_path / "a", "--classes", ",".join(classes)
    )
    assert named["label"] == "Part_7"


def test_a_name_that_the_encoder_knows_keeps_its_meaning_when_it_is_taught(make):
    classifier = make()
    classifier.teach(shape("vase"), "chair")
    assert label(classifier, shape("vase", 1)) == label(classifier, shape("chair")) == "chair"


def test_colour_tells_parts_of_one_shape_apart(make):
    classifier, colours = make(), {"red mug": (0.8, 0.1, 0.1), "blue mug": (0.1, 0.1, 0.8)}
    classifier.teach(coloured(shape("mug"), colours["red mug"]), "red mug")
    assert label(classifier, coloured(shape("mug", 1), (0.1, 0.8, 0.1))) in ("mug", "cup")
    classifier.teach(coloured(shape("mug"), colours["blue mug"]), "blue mug")
    for name, colour in colours.items():
        assert label(classifier, coloured(shape("mug", 2), 0.7 * np.array(colour))) == name


def test_an_example_keeps_enough_points_for_any_encoder(make):
    classifier = make(remove_strays=False)
    classifier.teach(classifier.observe(Frame([Cloud(shape("mug", count=30_000))], frame_id="map"))[0], "a")
    classifier.teach(shape("vase", count=7000), "b")
    assert [example["points"] for example in classifier.taught()] == [10_000, 7000]


def test_frames_are_answered_while_a_lesson_is_worked_in(make, monkeypatch):
    classifier, build, named = make(), Matcher.__init__, []

    def slowly(*arguments):
        thread = threading.Thread(
            target=lambda: named.extend(classifier.observe(Frame([Cloud(shape("sofa"))])))
        )
        thread.start()
        thread.join(20)
        build(*arguments)

    monkeypatch.setattr(Matcher, "__init__", slowly)
    classifier.teach(shape("mug"), "mine")
    assert [prediction.label for prediction in named] == ["sofa"]


def test_the_limit_stops_teaching_but_not_opening_or_forgetting(make, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(examples, "MAX_EXAMPLES", 3)
    for file, name in ("a", "mug"), ("b", "vase"):
        classifier = make()
        for seed in range(3):
            classifier.teach(shape(name, seed), name)
        with pytest.raises(UniAdapterError, match="at most 3"):
            classifier.teach(shape(name, 9), name)
        classifier.save(tmp_path / file)
    command(capsys, "cache", "merge", tmp_path / "a", tmp_path / "b", "-o", tmp_path / "both")
    classifier.load(tmp_path / "both")
    assert len(classifier.taught()) == 6
    forgetting = "--forget", classifier.taught()[0]["id"]
    assert len(command(capsys, "teach", "--cache", tmp_path / "both", *forgetting)["taught"]) == 5


def test_an_object_is_never_scored_with_another_encoders_vector(make, tiny_models):
    ours, theirs = make(), Classifier("clip-views", checkpoint=tiny_models["clip"], classes="chair, table")
    (prediction,) = theirs.classify([shape("chair")])
    assert ours.classify([prediction.observation])[0].results == make().classify([shape("chair")])[0].results
    with pytest.raises(ModelError, match="another encoder"):
        ours.name([prediction.observation], theirs.embed([prediction.observation]))


def test_the_detection_that_is_named_is_the_one_that_is_taught(make):
    classifier, kept, shown = make(tracking=False), Recent(), {}
    for camera, name, x in ("left", "chair", 0), ("right", "table", 0), ("right", "sofa", 5):
        frame = Frame([Cloud(shape(name, at=(x, 0, 0)))], 10**9, camera)
        (shown[name],) = classifier.observe(frame)
        kept.add(frame, [shown[name]])
    assert kept.find(10**9, "0", "left") is shown["chair"].specimen
    assert kept.find(10**9, "0", "right", shown["table"].box.centre) is shown["table"].specimen
    for camera in ("", "right"):
        with pytest.raises(
            UniAdapterError, match=r"several detections .* also copy header.frame_id and bbox"
        ):
            kept.find(10**9, "0", camera)


def test_detections_of_a_still_object_can_be_taught_for_long(make, monkeypatch):
    monkeypatch.setattr(recent, "_BUDGET", 10**6)
    classifier, kept, cloud = make(), Recent(), Cloud(shape("chair", count=9000))
    for n in range(1, 101):
        frame = Frame([cloud], n * 10**8, "map")
        kept.add(frame, classifier.observe(frame))
    assert len(kept.find(10**8, "0").observation.points) == 9000
