"""The object memory and teaching by id, on input that is odd but valid."""

from dataclasses import replace

import numpy as np
import pytest
from scenes import box
from support import shape
from views import Camera, Item, bracket

from uniadapter_ros import Cloud, Frame, UniAdapterError

SECOND = 10**9


def in_map(stamp, continues=False, **places):
    """A frame with a cloud for each named shape, at its x. None has an upstream id."""
    clouds = [Cloud(shape(name, at=(x, 0, 0))) for name, x in places.items()]
    return Frame(clouds, stamp, "map", continues=continues)


def ids(classifier, frame):
    return [prediction.id for prediction in classifier.observe(frame)]


def test_a_new_object_does_not_get_a_recalled_id_that_the_memory_has_since_forgotten(make):
    classifier = make()
    first = ids(classifier, in_map(SECOND, chair=0))
    classifier.reset_tracks()
    assert ids(classifier, in_map(2 * SECOND, chair=0)) == first
    classifier.clear_objects()
    chair, table = ids(classifier, in_map(2 * SECOND + 1, chair=0, table=4))
    assert [chair] == first and table != chair
    assert len(classifier.objects()) == 2


def test_a_speck_under_an_objects_id_does_not_take_that_id_from_it(make):
    classifier = make(track_ids="upstream")

    def observe(seconds, xyz, continues=False):
        return ids(
            classifier,
            Frame([Cloud(xyz, None, np.full(len(xyz), 7))], seconds * SECOND, "map", None, continues),
        )

    chair = shape("chair")
    observe(1, chair)
    observe(2, chair[:1])
    assert observe(2, chair, continues=True) == ["7"]
    assert [each.id for each in classifier.objects()] == ["7"]


def test_an_object_that_a_burst_repeats_keeps_its_id(make):
    classifier = make()
    first = ids(classifier, in_map(SECOND, chair=0))
    assert ids(classifier, in_map(SECOND, continues=True, chair=0)) == first
    assert [each.id for each in classifier.objects()] == first


@pytest.mark.parametrize("stamp", [1.5e9, np.int64(SECOND)])
def test_objects_are_saved_whatever_the_type_of_their_stamp(make, tmp_path, stamp):
    first, second = make(), make()
    first.observe(in_map(stamp, chair=0))
    first.save(tmp_path / "a.cache")
    second.load(tmp_path / "a.cache")
    assert [each.label for each in second.objects()] == ["chair"]


def test_forgetting_beyond_a_lowered_limit_is_a_change_to_publish_and_save(make):
    classifier = make()
    classifier.observe(in_map(SECOND, chair=0, table=4))
    classifier.update(max_remembered=1)
    memory = classifier.memory
    changes, lasting_changes = memory.changes, memory.lasting_changes
    classifier.observe(in_map(2 * SECOND))
    assert len(classifier.objects()) == 1
    assert memory.changes > changes and memory.lasting_changes > lasting_changes


def test_a_forgotten_object_does_not_wait_for_the_encoder(make):
    classifier = make(max_remembered=1, encode_budget=1, reuse=False)
    camera = Camera(classifier)
    for angle in np.radians([0, 60, 120, 180, 240]):
        camera.place, camera.heading = -3 * np.array([np.cos(angle), np.sin(angle)]), angle
        camera.look([Item("sofa", (0, 0, 0))], period=2)
    assert classifier.memory._outgrown
    classifier.observe(in_map(60 * SECOND, lamp=40))
    assert classifier.memory.outgrown(10) == []


def test_clearing_the_objects_does_not_lose_the_fixed_frame(make):
    classifier = make()
    classifier.observe(in_map(SECOND, chair=0))
    classifier.clear_objects()
    assert classifier.memory.frame == "map"


PART = Item("part", (1.2, 0, 0.8), points=bracket())
CUBE = replace(PART, points=box((0.25,) * 3))


def test_what_passed_before_a_part_is_not_taught_in_its_place(make):
    classifier = make(classes=[], remember=False)
    camera = Camera(classifier)
    camera.look([PART], frames=3)
    camera.look([CUBE])
    (id,) = camera.look([PART]).values()
    classifier.teach_id(id, "bracket")
    assert list(camera.look([PART])) == ["bracket"]
    camera.seconds += 10
    assert list(camera.look([CUBE])) == ["unknown"]


def test_a_refused_lesson_collects_no_views(make):
    classifier = make(classes=[])
    camera = Camera(classifier)
    (id,) = camera.look([CUBE]).values()
    with pytest.raises(UniAdapterError):
        classifier.teach_id(id, "unknown", collect=600)
    (id,) = camera.look([replace(CUBE, points=box((0.3,) * 3))], frames=2).values()
    assert len(classifier.teach_id(id, "large cube")) == 1
