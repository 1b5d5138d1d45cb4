import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support import shape

from uniadapter_ros import Classifier, UniAdapterError
from uniadapter_ros.encoders.catalog import BUILTIN_WEIGHTS
from uniadapter_ros.encoders.embedding import Embedding
from uniadapter_ros.errors import CloudError, ModelError
from uniadapter_ros.evaluation.metrics import Score
from uniadapter_ros.geometry.visibility import direction, one_sided
from uniadapter_ros.vocabulary import store
from uniadapter_ros.vocabulary.presets import PRESETS

NAMES = ["chair", "table", "sofa", "bottle", "bowl", "lamp"]


def test_it_names_objects_with_probabilities():
    predictions = Classifier("builtin", top_k=99).classify([shape(name) for name in NAMES])
    assert [p.label for p in predictions] == NAMES
    for prediction in predictions:
        probabilities = [p for _, p in prediction.results]
        assert sum(probabilities) + prediction.unknown_chance == pytest.approx(1)
        assert probabilities == sorted(probabilities, reverse=True)


def test_the_weights_are_small_and_cover_the_presets(encoder):
    assert BUILTIN_WEIGHTS.stat().st_size <= 8e6
    for preset in ("modelnet40", "indoor", "furniture", "tabletop"):
        assert {name.replace("_", " ") for name in PRESETS[preset]} <= encoder.trained_on


def test_place_units_and_yaw_do_not_matter(make):
    chair = shape("chair")
    forms = [
        chair,
        chair + 1e6,
        chair * 1000,
        shape("chair", yaw=2),
        np.r_[chair, [[np.nan] * 3]],
        chair.tolist(),
    ]
    predictions = make(adapter="none").classify(forms)
    assert {p.label for p in predictions} == {"chair"}
    assert np.ptp([p.confidence for p in predictions]) < 0.01
    assert np.allclose(predictions[1].box.centre - 1e6, predictions[0].box.centre, atol=1e-3)


@pytest.mark.parametrize(
    ("points", "reason"),
    [
        ([], "no valid points"),
        (np.eye(3), "too few"),
        (np.full((99, 3), 0.1), "equal"),
        (np.outer(np.arange(1, 99), [0.1, 0.2, 0.7]), "line"),
    ],
)
def test_degenerate_objects_are_unknown_and_teach_nothing(make, points, reason):
    classifier = make()
    (prediction,) = classifier.classify([points])
    assert prediction.label == "unknown" and reason in prediction.reason
    assert classifier.fill[0] == 0


def test_a_wrong_shape_is_refused(make):
    with pytest.raises(CloudError, match=r"\[n, 3\] or \[n, 6\]"):
        make().classify(shape("chair"))


def test_min_confidence_and_temperature(make):
    (plain,), (unsure,) = (
        make(**s).classify([shape("chair")]) for s in ({}, {"temperature": 9, "min_confidence": 0.9})
    )
    assert [name for name, _ in unsure.results[:2]] == ["unknown", "chair"]
    assert unsure.results[1][1] < plain.confidence


def test_a_nan_embedding_never_enters_the_cache(make, encoder, monkeypatch):
    classifier = make()
    with monkeypatch.context() as patch:
        patch.setattr(
            encoder, "embed", lambda *_: [Embedding(encoder.fingerprint, np.full((1, 768), np.nan))]
        )
        with pytest.raises(ModelError, match="not finite"):
            classifier.classify([shape("chair")])
    assert classifier.fill[0] == 0
    assert classifier.classify([shape("chair")])[0].label == "chair"


def test_an_untrained_name_says_what_to_do(make, monkeypatch, caplog):
    def offline(self, prompts):
        raise ModelError("no network")

    classifier = make(classes=["chair", "couch | sofa"])
    monkeypatch.setattr(type(classifier.encoder.model.text), "embed", offline)
    with pytest.raises(UniAdapterError, match=r"not trained on: flux capacitor.*teach.*encoder: auto"):
        classifier.update(classes=["chair", "flux capacitor"])
    assert classifier.classify([shape("sofa")])[0].label == "couch"
    monkeypatch.setattr(
        type(classifier.encoder.model.text), "embed", lambda _, prompts: np.ones((len(prompts), 768), "f4")
    )
    classifier.update(classes=["chair", "flux capacitor"])
    assert (
        "not trained on: flux capacitor" in caplog.text
        and len(list(store._path(classifier.encoder.model.text, []).parent.iterdir())) == 1
    )


@pytest.mark.parametrize("adapter", ["none", "robust"])
@pytest.mark.full
def test_accuracy_and_calibration_on_modelnet40_under_random_yaw(make, modelnet, adapter):
    clouds, names = modelnet
    turns = Rotation.from_euler("z", np.random.default_rng(0).uniform(0, 7, (len(clouds), 1))).as_matrix()
    score = Score()
    for prediction, name in zip(
        make(classes="modelnet40", adapter=adapter).classify(clouds @ turns), names, strict=True
    ):
        score.add(prediction, name)
    assert score.accuracy >= 88 and score.calibration_error <= 0.05


@pytest.mark.full
def test_accuracy_on_one_sided_views_and_with_strays(make, modelnet):
    rng, (clouds, names) = np.random.default_rng(0), modelnet
    views = [one_sided(cloud, direction(rng.uniform(0, 7), rng.uniform(0.2, 0.9))) for cloud in clouds[:800]]
    cluttered = [np.r_[cloud, rng.uniform(-1, 1, (51, 3))] for cloud in clouds[:800]]
    for inputs, least in (views, 0.78), (cluttered, 0.84):
        predictions = make(classes="modelnet40", adapter="none").classify(inputs)
        assert np.mean([p.label == name for p, name in zip(predictions, names, strict=False)]) >= least
