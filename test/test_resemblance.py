"""What a taught object is known by: its colours, its form, and the image model's pictures of it."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scenes import box, coloured
from support import shape

from benchmarks import teaching_sets
from benchmarks.real import stored_image_model
from benchmarks.teaching import Trial
from uniadapter_ros import Classifier, Cloud, Frame, load_encoder
from uniadapter_ros.cache import layout
from uniadapter_ros.encoders.embedding import Embedding
from uniadapter_ros.objects.scene import lone_object
from uniadapter_ros.recognition import matching, pictures
from uniadapter_ros.recognition.appearance import Appearances
from uniadapter_ros.recognition.evidence import Sighting
from uniadapter_ros.recognition.examples import Example, Specimen
from uniadapter_ros.settings import Settings

RED, GREEN, BLUE, YELLOW = (0.7, 0.1, 0.1), (0.1, 0.6, 0.1), (0.1, 0.1, 0.7), (0.7, 0.6, 0.1)
GREY, WHITE, BLACK = (0.5, 0.5, 0.5), (0.9, 0.9, 0.9), (0.04, 0.04, 0.04)
CARTON = (0.1, 0.07, 0.2)


def striped(xyz, lower, upper):
    return np.c_[xyz, np.where(xyz[:, 2:] > xyz[:, 2].mean(), upper, lower)]


def observed(points):
    return lone_object(Cloud.from_array(points), Settings())


def labels(classifier, *objects):
    return [prediction.label for prediction in classifier.classify(objects)]


@settings(max_examples=20)
@given(st.integers(0, 10**6), st.integers(3, 300), st.floats(0, 1), st.sampled_from([0, 1e-3, 1]))
def test_an_appearance_is_finite_and_does_not_depend_on_heading(seed, count, level, thickness):
    rng = np.random.default_rng(seed)
    points = np.c_[
        rng.normal(size=(count, 3)) * (2, 1, thickness), 0.01 + 0.99 * level * rng.random((count, 3))
    ]
    turned = points[:, [1, 0, 2, 3, 4, 5]] * (-1, 1, 1, 1, 1, 1)
    first, second = (Appearances.of(observed(each).sample) for each in (points, turned))
    assert all(np.isfinite(column).all() for column in first)
    for histogram in first.hues, first.shades, first.patterns:
        assert np.linalg.norm(histogram) == pytest.approx(1, abs=1e-4)
    assert np.allclose(first.widths, second.widths, atol=1e-3) and np.allclose(first.hues, second.hues)


@pytest.mark.parametrize("light", [(1, 1, 1), (0.55, 0.55, 0.55), (1.35, 1.35, 1.35), (0.8, 0.7, 0.6)])
@pytest.mark.parametrize("colours", [(RED, YELLOW), (GREY, GREY), (BLUE, BLUE)])
def test_an_object_is_known_under_other_light_but_not_in_other_colours(make, colours, light):
    classifier = make(classes=())
    classifier.teach(striped(box(CARTON), *colours), "mine")
    same, other = (striped(box(CARTON, 1), *own) * (1, 1, 1, *light) for own in (colours, (GREEN, RED)))
    assert labels(classifier, same, other) == ["mine", "unknown"]


def test_black_is_not_white_in_poor_light(make):
    classifier = make(classes=())
    classifier.teach(coloured(box(CARTON), WHITE), "mine")
    assert labels(classifier, coloured(box(CARTON, 1), BLACK)) == ["unknown"]


def test_many_colours_make_up_for_a_tilt_and_one_plain_colour_not_for_another_form(make):
    classifier = make(classes=())
    classifier.teach(striped(box(CARTON), RED, YELLOW), "juice")
    classifier.teach(coloured(shape("mug"), GREY), "mine")
    tilted = striped(box(CARTON, 1), RED, YELLOW)
    tilted[:, 1:3] = tilted[:, 1:3] @ np.array([[0.8, 0.6], [-0.6, 0.8]])
    block = coloured(box(np.ptp(shape("mug"), axis=0)), GREY)
    larger = coloured(1.6 * shape("mug", 1), GREY)
    assert labels(classifier, tilted, block, larger) == ["juice", "unknown", "unknown"]


def test_clouds_with_and_without_colour_and_in_either_unit_are_compared(make):
    classifier = make(classes=())
    classifier.teach(coloured(box(CARTON), RED), "carton")
    classifier.teach(shape("vase"), "urn")
    asked = box(CARTON, 1), coloured(1000 * box(CARTON, 1), RED), coloured(shape("vase", 1), BLUE)
    assert labels(classifier, *asked) == ["carton", "carton", "urn"]


def test_a_correction_covers_other_colours_and_a_part_does_not(make):
    for name, expected in ("bottle", "bottle"), ("my chair", "chair"):
        classifier = make(classes="chair, table, bottle")
        classifier.teach(coloured(shape("chair"), RED), name)
        assert labels(classifier, coloured(shape("chair", 1), BLUE)) == [expected]


def test_a_class_that_was_taught_in_three_colours_takes_any(make):
    classifier, found = make(classes=()), []
    for seed, colour in enumerate([RED, BLUE, YELLOW]):
        classifier.teach(coloured(box(CARTON, seed), colour), "carton")
        found += labels(classifier, coloured(box(CARTON, 9), GREEN))
    assert found == ["unknown", "unknown", "carton"]


def test_parts_of_one_mean_colour_do_not_correct_each_other(make):
    classifier, patterns = make(classes=()), {"striped": (RED, BLUE), "plain": [np.mean([RED, BLUE], 0)] * 2}
    for name, colours in patterns.items():
        classifier.teach(striped(box(CARTON), *colours), name)
    assert labels(classifier, *(striped(box(CARTON, 1), *own) for own in patterns.values())) == list(patterns)


def test_the_shortlist_holds_the_right_examples(make, monkeypatch):
    monkeypatch.setattr(matching, "_SHORTLIST", 3)
    classifier = make(classes=())
    parts = {f"{n} {colour}": (0.1 * 1.2**n, colour) for n in range(5) for colour in (RED, BLUE, GREY)}
    for name, (side, colour) in parts.items():
        classifier.teach(coloured(box([side] * 3), colour), name)
    asked = [coloured(box([side] * 3, 1), colour) for side, colour in parts.values()]
    assert labels(classifier, *asked) == list(parts)


@pytest.fixture(scope="module")
def tiny(tiny_models):
    return load_encoder("clip-views", tiny_models["clip"], views=1)


@pytest.fixture
def image_model(tiny, monkeypatch):
    """A small random one, which is taken for the real one."""
    monkeypatch.setattr(pictures, "pictures_the_table", lambda encoder: encoder is tiny)
    return tiny


def cartons(count):
    return [Example.of(Specimen(observed(box(CARTON, n, 300))), "carton") for n in range(count)]


def seen(classifier, encoder):
    return sum(encoder.fingerprint in example.vectors for example in classifier.examples)


def test_a_lesson_of_many_views_waits_for_few_pictures(encoder, image_model):
    classifier = Classifier([encoder, image_model], classes=())
    classifier.add_examples(cartons(12))
    assert seen(classifier, image_model) == 3


def test_old_examples_get_their_pictures_when_an_object_is_like_them(make, image_model, tmp_path):
    classifier = make(classes=())
    classifier.add_examples(cartons(12))
    classifier.join(image_model)
    classifier.observe(Frame([Cloud(20 * box(CARTON))], 10**9, "map"))
    assert seen(classifier, image_model) == 0
    classifier.observe(Frame([Cloud(box(CARTON))], 2 * 10**9, "map"))
    assert seen(classifier, image_model) == 4
    classifier.save(tmp_path / "a")
    restarted = make(classes=())
    restarted.load(tmp_path / "a")
    assert seen(restarted, image_model) == 4


def test_a_photo_is_kept_small_and_any_later_encoder_sees_it(make, image_model, tmp_path):
    rows, columns = np.indices((200, 200)) / 200
    intrinsics = np.array([[500, 0, 100], [0, 500, 100], [0, 0, 1]])
    colour, mask = np.dstack([rows, columns, 1 - rows]), np.ones((200, 200), int)
    frame = Frame.from_images(1 + rows / 5, intrinsics, colour, mask)
    classifier, restarted = make(classes=()), make(classes=())
    classifier.teach(shape("vase"), "urn")
    (slope,) = classifier.find(frame).objects
    classifier.teach(slope, "carton")
    classifier.save(tmp_path / "a")
    restarted.load(tmp_path / "a")
    urn, carton = restarted.examples
    assert urn.photo is None and carton.photo.shape == (128, 128, 3)
    assert np.array_equal(carton.photo[[0, -1], [0, -1]], slope.photo[[0, -1], [0, -1]])
    restarted.join(image_model)
    restarted.classify([slope])
    assert len(carton.vectors) == 3
    header, arrays = layout.pack(restarted.snapshot())
    with pytest.raises(ValueError, match="photo is too short"):
        layout.unpack(header, arrays | {"examples/photo": arrays["examples/photo"][1:]})


def test_pictures_are_compared_like_with_like():
    near, far = np.eye(2, dtype=np.float32)
    sample = observed(striped(box(CARTON), RED, BLUE)).sample

    def distance(vectors, photo=None, own=sample):
        embedding = Embedding("model", near[None], photo=photo)
        return pictures.picture_distance([Example("", "", own, vectors)], embedding, sample)

    assert distance({"model": near}) == distance({"model": near}, photo=far) == 0
    assert distance({"model": near, "model/photo": far}) == 0
    assert distance({"model": near, "model/photo": far}, photo=near) > 1
    assert np.isnan(distance({})) and np.isnan(distance({"model": near}, own=observed(box(CARTON)).sample))


def test_a_picture_from_before_a_swap_is_not_heard(encoder, image_model):
    matcher = Classifier([encoder, image_model], classes=()).recognizer.matcher
    red, blue, now = (
        observed(coloured(box(CARTON, n), own)).sample for n, own in enumerate([RED, BLUE, BLUE])
    )
    before, after = (Sighting(Embedding(image_model.fingerprint, np.eye(1)), own) for own in (red, blue))
    assert matcher.picture_for(now, [before]) is None
    assert matcher.picture_for(now, [before, after]) is after


@pytest.mark.full
def test_five_real_views_teach_an_object(encoder, shared):
    figures = Trial([encoder], list(teaching_sets.turntable(shared / "data"))).figures()
    assert figures["other views"] >= 97 and figures["together"] >= 97
    assert figures["other height"] >= 70 and figures["pulled in"] <= 2


@pytest.mark.full
def test_with_the_image_model_one_view_finds_an_object_in_another_room(encoder, siglip, shared):
    views = list(teaching_sets.rooms(shared / "data"))
    with stored_image_model(load_encoder("siglip-views"), None) as image:
        alone, both = (Trial(encoders, views).figures(1) for encoders in ([encoder], [encoder, image]))
    assert both["other views"] >= 80 and both["pulled in"] <= 2
    assert both["pulled in"] < alone["pulled in"]
