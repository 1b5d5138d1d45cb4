import numpy as np
import pytest
from support import class_folders, command, failure, shape

from benchmarks.teaching import turntable
from uniadapter_ros import Classifier, UniAdapterError
from uniadapter_ros.cache.store import CacheStore
from uniadapter_ros.demo.furniture import MESHES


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


def test_five_real_views_teach_an_object(encoder, shared):
    assert turntable(encoder, shared / "data", seed=0)["same object"] >= 92
