import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import entropy

from benchmarks.dense_adapter import DenseAdapter
from uniadapter_ros import UniAdapterError, make_adapter
from uniadapter_ros.adapters import uni_adapter
from uniadapter_ros.evaluation.archives import read_archive
from uniadapter_ros.evaluation.orders import ORDERS, stream_order
from uniadapter_ros.objects.scene import lone_object
from uniadapter_ros.settings import ADAPTERS
from uniadapter_ros.support.numerics import unit
from uniadapter_ros.training.streams import Stream, with_view_noise

FILES = [
    "pointnet_clean",
    "pointnet_gaussian",
    "pointnet_occlusion",
    "pointnet_rotation",
    "siglip_clean",
    "siglip_occlusion",
]


def synthetic(seed, count=150, classes=5, noise=0.7):
    """Soft pseudo-labels, and a graph with edges on both sides of the threshold."""
    rng = np.random.default_rng(seed)
    centre, directions = unit(rng.normal(size=24)), unit(rng.normal(size=(classes, 24)))
    samples = (
        centre
        + 0.5 * directions[rng.integers(classes, size=count)]
        + noise * unit(rng.normal(size=(count, 24)))
    )
    return unit(centre + 0.04 * directions).astype("f4"), unit(samples).astype("f4")


def run(adapter, embeddings):
    return np.array([adapter.step(embedding) for embedding in embeddings])


@settings(max_examples=25)
@given(st.integers(0, 999), st.integers(1, 8), st.sampled_from([0.1, 0.7, 1.5]))
def test_uni_adapter_equals_the_dense_oracle(seed, per_class, noise):
    text, stream = synthetic(seed, noise=noise)
    assert np.allclose(
        run(make_adapter("uni-adapter", text, per_class), stream),
        run(DenseAdapter(text, per_class), stream),
        atol=1e-5,
    )


def test_first_order_smoothing_follows_its_definition_and_stays_near_the_exact(monkeypatch):
    text, stream = synthetic(0, 600, noise=1.0)
    exact = run(make_adapter("uni-adapter", text), stream)
    monkeypatch.setattr(uni_adapter, "MAX_EXACT", 0)
    bounded, restored = make_adapter("uni-adapter", text), make_adapter("uni-adapter", text)
    assert np.mean(run(bounded, stream).argmax(1) == exact.argmax(1)) > 0.98
    restored.restore(bounded.state())
    vectors = bounded.state().rows["vectors"]
    affinity, start = vectors @ vectors.T * (vectors @ vectors.T >= 0.5), softmax(100 * vectors @ text.T, 1)
    expected = (start + 0.3 * affinity @ start / affinity.sum(1, keepdims=True)).argmax(1)
    assert (expected != start.argmax(1)).any()
    assert all(np.array_equal(each._graph.labels(len(vectors)), expected) for each in (bounded, restored))


def test_smoothing_changes_scores():
    text, stream = synthetic(0)
    assert not np.allclose(
        *(run(make_adapter("uni-adapter", text, smoothing=on), stream) for on in (True, False))
    )


@pytest.mark.parametrize("name", FILES)
def test_uni_adapter_equals_the_oracle_on_real_embeddings(shared, name):
    source = Stream.load(shared / f"embeddings/{name}.npz")
    ours, oracle = make_adapter("uni-adapter", source.class_embeddings), DenseAdapter(source.class_embeddings)
    for step, n in enumerate(stream_order("shuffled", source.labels, 0)):
        scores = ours.step(source.embeddings[n])
        if step % 150:
            oracle.learn(source.embeddings[n])
        else:
            assert np.allclose(scores, oracle.step(source.embeddings[n]), atol=1e-5)


def test_t3a_follows_its_definition():
    text, stream = synthetic(1, count=400)
    supports, adapter = [[w] for w in text], make_adapter("t3a", text)
    for f in stream:
        k = (text @ f).argmax()
        supports[k] = sorted([*supports[k], f], key=lambda v: entropy(softmax(100 * text @ v)))[:50]
        assert np.allclose(adapter.step(f), unit(np.array([np.sum(s, 0) for s in supports])) @ f, atol=1e-5)


@pytest.mark.parametrize(("name", "alpha", "beta"), [("tda", 2, 5), ("point-cache", 4, 3)])
def test_tda_and_point_cache_follow_their_definitions(name, alpha, beta):
    text, stream = synthetic(2)
    adapter, positive, negative = make_adapter(name, text), [[] for _ in text], [[] for _ in text]
    for f, parts in zip(stream, synthetic(3, 450)[1].reshape(150, 3, -1), strict=True):
        z = 100 * text.astype(float) @ f
        p, k = softmax(z), z.argmax()
        positive[k] = sorted([*positive[k], (entropy(p), f, parts)], key=lambda e: e[0])[:3]
        if 0.2 < entropy(p) / np.log2(5) < 0.5:
            negative[k] = sorted([*negative[k], (entropy(p), f, p)], key=lambda e: e[0])[:2]
        z += [sum(alpha * np.exp(-beta * (1 - v @ f)) for _, v, _ in queue) for queue in positive]
        z -= sum(0.117 * np.exp(v @ f - 1) * (q > 0.03) for queue in negative for _, v, q in queue)
        if name == "point-cache":
            z += [
                sum(alpha * np.exp(-beta * (1 - u @ parts.mean(0))).sum() for _, _, u in queue)
                for queue in positive
            ]
        assert np.allclose(adapter.step(f, parts), z, atol=1e-3)
    assert any(negative)


@pytest.mark.parametrize("name", ADAPTERS)
@pytest.mark.parametrize("classes", [1, 5])
def test_a_restored_adapter_continues_exactly_and_bad_input_changes_nothing(name, classes):
    text, stream = synthetic(4, 400, classes)
    first, second = make_adapter(name, text, 6), make_adapter(name, text, 6)
    run(first, np.r_[stream[:300], stream[:1].repeat(5, 0)])
    second.restore(first.state())
    for bad in (np.full(24, np.nan), np.zeros(24), np.ones(23)):
        with pytest.raises(UniAdapterError):
            second.step(bad)
    scores = run(first, stream[300:])
    assert np.allclose(scores, run(second, stream[300:]), rtol=0, atol=1e-6)
    probabilities = first.probabilities(scores[-1], first.cosines(stream[-1]), 0.01)
    assert probabilities.sum() == pytest.approx(1) and probabilities.argmax() == scores[-1].argmax()


@pytest.mark.parametrize("name", ["robust", "uni-adapter"])
def test_memory_is_flat(name):
    text, stream = synthetic(5, 6000)
    adapter = make_adapter(name, text)
    run(adapter, stream[:1000])
    tracemalloc.start()
    for embedding in stream[1000:]:
        adapter.step(embedding)
    grown = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert grown < 100_000 and adapter.fill[0] <= 150


def gain(name, source, rows, adapter=None):
    adapter = adapter or make_adapter(name, source.class_embeddings)
    embeddings, labels = source.embeddings[rows], source.labels[rows]
    plain = (embeddings @ source.class_embeddings.T).argmax(1)
    return 100 * (np.mean(run(adapter, embeddings).argmax(1) == labels) - np.mean(plain == labels))


@pytest.mark.parametrize(
    ("name", "classes", "least"),
    [
        ("vosch_kinect", ["bottle", "bowl", "box", "can", "cup", "mug", "plate"], 0.5),
        ("street_lidar", ["car", "person", "truck", "bus"], -1.5),  # little to gain: one object is a point
        ("dales_objects", ["building", "car", "tree"], 2),
    ],
)
def test_robust_on_real_sensors_that_its_gate_was_not_fitted_on(shared, make, name, classes, least):
    clouds, labels, _ = read_archive(shared / f"data/{name}.npz")
    classifier = make(classes=classes)
    known = [n for n, label in enumerate(labels) if label in classes]
    observations = [lone_object(clouds[n], classifier.settings) for n in known]
    source = Stream(
        np.array([own[0].vector for own in classifier.embed(observations)]),
        np.array([classes.index(labels[n]) for n in known]),
        classifier.recognizer.lead.adapter.class_embeddings,
    )
    gains = [gain("robust", source, stream_order("shuffled", source.labels, seed)) for seed in range(3)]
    assert np.mean(gains) > least


@pytest.mark.parametrize("name", ADAPTERS)
def test_scoring_changes_nothing(name):
    text, stream = synthetic(6)
    scored, plain = make_adapter(name, text), make_adapter(name, text)
    for embedding, other in zip(stream, stream[::-1], strict=True):
        before = scored.score(embedding)
        scored.score(other)
        scores = scored.step(embedding)
        assert np.array_equal(scores, plain.step(embedding))
        # robust reads its cache before it learns; the others learn first.
        assert np.allclose(scores, before if name == "robust" else scored.score(embedding))


@pytest.mark.full
def test_robust_keeps_its_fit_to_the_development_streams(shared):
    sources = [Stream.load(shared / f"embeddings/{name}.npz") for name in FILES]
    cells = np.array(
        [
            [
                np.mean(
                    [
                        gain("robust", s, stream_order(order, s.labels, seed))
                        for seed in range(3 if s is sources[0] else 1)
                    ]
                )
                for s in sources
            ]
            for order in ORDERS[:5]
        ]
    )
    assert cells.mean() >= 3 and cells.min() >= -1
    assert cells[0].mean() >= np.mean(
        [gain("uni-adapter", s, stream_order("shuffled", s.labels, 0)) for s in sources]
    )


@pytest.mark.parametrize("noise", [0.02, 0.3])
def test_robust_is_not_poisoned_by_one_object(shared, noise):
    source = Stream.load(shared / "embeddings/pointnet_clean.npz")
    adapter = make_adapter("robust", source.class_embeddings)
    run(
        adapter,
        with_view_noise(source.embeddings[[700] * 4000], source.embeddings, noise, np.random.default_rng(0)),
    )
    assert gain("robust", source, stream_order("shuffled", source.labels, 0)[:1000], adapter) > -2
