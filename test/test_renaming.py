import pytest
from support import shape

from uniadapter_ros import Cloud, UniAdapterError
from uniadapter_ros.cache.store import CacheStore
from uniadapter_ros.objects.scene import lone_object
from uniadapter_ros.recognition.examples import Example, Specimen, TaughtExamples
from uniadapter_ros.settings import Settings


def lesson(name, seed, identity=None):
    return Example.of(Specimen(lone_object(Cloud(shape("mug", seed)), Settings()), identity), name)


def names(examples):
    return list(examples.names.values())


def test_renamed_examples_are_as_if_taught_under_the_new_name():
    taught = TaughtExamples([lesson("my_jug", 0), lesson("urn", 1), lesson("my jug", 2)])
    renamed = taught.renamed("MY JUG", " tall  pot ")
    assert names(renamed) == ["tall pot", "urn", "tall pot"]
    assert renamed.ids == [lesson("tall pot", 0).id, taught.ids[1], lesson("tall pot", 2).id]
    assert names(taught.renamed(taught.ids[2], "pot")) == ["my_jug", "urn", "pot"]
    assert names(taught.renamed("urn", "Urn")) == ["my_jug", "Urn", "my jug"]


def test_renaming_to_a_name_in_use_merges():
    taught = TaughtExamples([lesson("jug", 0), lesson("Urn", 0), lesson("jug", 1)])
    assert names(taught.renamed("jug", "urn")) == ["Urn", "Urn"]


def test_renaming_respects_corrections():
    track = object()
    taught = TaughtExamples().added(
        [lesson("typo", 0, track), lesson("typo", 1, track), lesson("jug", 2, track), lesson("typo", 3)]
    )
    assert names(taught.renamed("jug", "urn")) == ["urn", "urn", "urn", "typo"]
    assert names(taught.renamed("typo", "urn")) == ["jug", "jug", "jug", "urn"]
    assert names(taught.renamed(taught.ids[0], "typo")) == ["typo", "jug", "jug", "typo"]
    assert names(taught.renamed(taught.ids[2], "urn")) == ["jug", "jug", "urn", "typo"]
    with pytest.raises(UniAdapterError, match="it was corrected"):
        taught.without(taught.ids[3:]).renamed("typo", "urn")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [("urn", "a", "nothing was"), ("jug", " ", "needs 1"), ("jug", "unknown", "reserved")],
)
def test_what_cannot_be_renamed(old, new, cause):
    with pytest.raises(UniAdapterError, match=cause):
        TaughtExamples([lesson("jug", 0)]).renamed(old, new)


def test_a_new_name_holds_after_a_restart(make):
    classifier, restarted = make(), make()
    store = CacheStore(classifier, "/uniadapter")
    with store.teaching():
        classifier.teach(shape("vase"), "jug")
    with store.teaching():
        classifier.set_examples(classifier.examples.renamed("jug", "urn"))
    store.close()
    CacheStore(restarted, "/uniadapter").close()
    for each in classifier, restarted:
        assert each.classify([shape("vase", 1)])[0].label == "urn" and "jug" not in each.classes
