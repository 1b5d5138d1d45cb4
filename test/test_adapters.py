import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import entropy
from support import shape

from benchmarks import adaptation_targets as targets
from benchmarks.dense_adapter import DenseAdapter
from uniadapter_ros import UniAdapterError, make_adapter
from uniadapter_ros.adapters import first_order, uni_adapter
from uniadapter_ros.adapters.base import MEMO, AdapterState
from uniadapter_ros.adapters.neighbourhood import largest, strangeness
from uniadapter_ros.adapters.prototypes import condense
from uniadapter_ros.evaluation.archives import read_archive
from uniadapter_ros.evaluation.orders import stream_order
from uniadapter_ros.objects.scene import lone_object
from uniadapter_ros.recognition.learned import Learned
from uniadapter_ros.settings import ADAPTERS
from uniadapter_ros.support.numerics import unit
from uniadapter_ros.training.gate_sources import Objects, junk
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
    expected = first_order_labels(vectors, text)
    assert (expected != (vectors @ text.T).argmax(1)).any()
    assert all(np.array_equal(each._graph.labels(len(vectors)), expected) for each in (bounded, restored))


@pytest.mark.parametrize(("seed", "classes", "noise"), [(0, 1, 1.0), (1, 5, 0.7), (2, 40, 0.7), (3, 40, 1.1)])
def test_first_order_labels_are_those_of_the_whole_graph_however_little_was_counted(seed, classes, noise):
    text, stream = synthetic(seed, 260, classes, noise)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(uni_adapter, "MAX_EXACT", 0)
        patch.setattr(first_order, "_BLOCK", 8)
        patch.setattr(first_order, "_GROUP", 7)
        adapter = make_adapter("uni-adapter", text, 120 // classes)
        for n, embedding in enumerate(stream):
            adapter.step(embedding)
            if n % 100 == 99:
                adapter.restore(adapter.state() if n < 100 else without_memo(adapter.state()))
            vectors = adapter.state().rows["vectors"]
            assert np.array_equal(adapter._graph.labels(len(vectors)), first_order_labels(vectors, text))


def test_a_label_won_by_votes_is_lost_when_unrelated_neighbours_dilute_them(monkeypatch):
    monkeypatch.setattr(uni_adapter, "MAX_EXACT", 0)
    monkeypatch.setattr(first_order, "_BLOCK", 4)
    logits = np.zeros((64, 17))
    logits[:, 16] = 100  # no class, but it joins them all
    logits[:4, :8] = 2
    logits[0, :2] = 10, 9.9
    logits[1:4, 1] = 20
    logits[4:, 8:16] = 5
    adapter = make_adapter("uni-adapter", np.eye(17)[:16], 60)
    run(adapter, logits[:4])
    assert adapter._graph.labels(4)[0] == 1
    run(adapter, logits[4:])
    assert adapter._graph.labels(64)[0] == 0


def without_memo(state):
    return AdapterState(state.owners, {name: rows for name, rows in state.rows.items() if name != MEMO})


def test_a_memo_spares_the_tally_only_for_the_prototypes_and_classes_that_it_was_taken_of(monkeypatch):
    monkeypatch.setattr(uni_adapter, "MAX_EXACT", 0)
    text, stream = synthetic(0, 300, 12)
    names = list("abcdefghijkl")
    adapter = make_adapter("uni-adapter", text, 10)
    run(adapter, stream[:200])
    state = adapter.state()
    tallies = []
    groups = first_order._groups
    monkeypatch.setattr(first_order, "_groups", lambda *given: tallies.append(1) or groups(*given))

    def is_spared(state, text):
        ours, afresh = (make_adapter("uni-adapter", text, 10) for _ in range(2))
        afresh.restore(without_memo(state))
        tallies.clear()
        ours.restore(state)
        assert np.allclose(run(ours, stream[200:]), run(afresh, stream[200:]), rtol=0, atol=1e-6)
        return not tallies

    empty = Learned("encoder", "fingerprint")
    unused = empty.with_state("uni-adapter", list("mnopqrstuvwx"), without_memo(state))
    saved = unused.with_state("uni-adapter", names, state)
    assert is_spared(saved.state_for("uni-adapter", names), text)
    assert not is_spared(saved.state_for("uni-adapter", names[::-1]), text[::-1])
    assert not is_spared(saved.state_for("uni-adapter", names[:5]), text[:5])
    assert not is_spared(state, synthetic(1, classes=12)[0])
    assert not is_spared(replace(state, rows=state.rows | {"vectors": stream[: len(state.owners)]}), text)
    assert not is_spared(replace(state, rows=state.rows | {MEMO: state.rows[MEMO][::-1]}), text)
    for other in (state, without_memo(state)):
        merged = saved.with_state("uni-adapter", names, other, keep=True).state_for("uni-adapter", names)
        assert not is_spared(condense(merged, 10), text)


def first_order_labels(vectors, text):
    start = softmax(100 * vectors.astype(float) @ text.T, 1)
    likely = (-start).argsort(1).argsort(1) < first_order.CANDIDATES
    start *= likely
    affinity = vectors @ vectors.T * (vectors @ vectors.T >= 0.5)
    return (likely * (start + 0.3 * affinity @ start / affinity.sum(1, keepdims=True))).argmax(1)


def test_smoothing_changes_scores():
    text, stream = synthetic(0)
    assert not np.allclose(
        *(run(make_adapter("uni-adapter", text, smoothing=on), stream) for on in (True, False))
    )


@pytest.mark.parametrize("name", FILES)
@pytest.mark.full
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
@pytest.mark.full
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
def test_robust_on_real_sensors(shared, make, name, classes, least):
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
                        for seed in range(10 if order in ("six", "two") else 1)
                    ]
                )
                for s in sources
            ]
            for order in targets.FIVE_ORDERS
        ]
    )
    assert cells.mean() >= targets.ORDERS_TARGET and cells.min() >= targets.WORST_CELL_TARGET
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


@pytest.mark.full
@pytest.mark.parametrize("taught", [False, True])
def test_robust_spares_a_newcomer_after_one_to_three_classes(shared, taught):
    sources = [Stream.load(shared / f"embeddings/{name}.npz") for name in FILES]
    gains = [targets.newcomer_gain(source, (1, 2, 3), 12, taught) for source in sources]
    assert np.mean(gains) > targets.NEWCOMER_TARGET and min(gains) > 2 * targets.NEWCOMER_TARGET


@pytest.fixture(scope="module")
def shapes(shared):
    """Half of ModelNet40's test split, which neither `builtin` nor the gate saw through it."""
    return Objects.read(shared / "data/modelnet40_test.npz").select(range(0, 2468, 2))


@pytest.mark.full
def test_robust_spares_what_comes_after_a_restart(shapes):
    source = shapes.embedded()
    histories = [
        shapes.tilted(30).embedded(),
        junk(shapes, 200, np.random.default_rng(1)).embedded(),
        targets.random_vectors(source),
    ]
    gains = [targets.restart_gain(source, history, 6) for history in histories]
    gains.append(targets.newcomer_gain(source, (10,), 8))  # another room
    assert min(gains) > targets.NEWCOMER_TARGET


@pytest.mark.full
def test_lessons_carry_over_to_other_views_and_other_objects(shared):
    source = Objects.read(shared / "data/kinect_turntable.npz").embedded()
    views, others = targets.teaching_gains(source, 6)
    assert views > 15 and others > 5


def test_the_first_few_objects_are_named_as_surely_as_by_the_encoder(make):
    clouds = [shape(name) for name in ("chair", "table", "sofa")]
    predictions = make(use_size=False, reject_unknown=False).classify(clouds)
    assert all(prediction.confidence > 0.9 for prediction in predictions)


def taught_adapter(per_class=30):
    """Two clusters that the encoder both takes for class 0, and lessons that the second is class 2."""
    rng = np.random.default_rng(0)
    axes = np.eye(24, dtype="f4")
    text = unit(axes[0] + 0.02 * axes[1:4])
    labels = np.arange(80) % 2 * 2
    noise = 0.06 * rng.normal(size=(80, 24))
    stream = Stream(unit(axes[0] + 0.5 * axes[1] + 0.5 * axes[5 + labels] + noise).astype("f4"), labels, text)
    adapter = make_adapter("robust", text, per_class)
    run(adapter, stream.embeddings[:60])
    for embedding, label in zip(stream.embeddings[:20], labels, strict=False):
        adapter.teach(embedding, 0.1 + 0.7 * np.eye(3)[label])
    return adapter, stream[60:]


def names_rightly(adapter, stream):
    return [adapter.score(embedding).argmax() for embedding in stream.embeddings] == list(stream.labels)


def test_lessons_survive_saving_merging_a_change_of_classes_and_a_full_cache():
    adapter, unseen = taught_adapter()
    assert not unseen.logits.argmax(1).any() and names_rightly(adapter, unseen)

    names = ["a", "b", "c"]
    learned = Learned("encoder", "fingerprint").with_state("robust", names, condense(adapter.state(), 12))
    fewer = make_adapter("robust", unseen.class_embeddings[:2])
    fewer.restore(learned.state_for("robust", names[:2]))
    learned = learned.with_state("robust", names[:2], fewer.state())
    turned = make_adapter("robust", unseen.class_embeddings[::-1])
    turned.restore(learned.state_for("robust", names[::-1]))
    assert names_rightly(turned, replace(unseen, labels=2 - unseen.labels))

    run(adapter, synthetic(7, 200)[1])
    assert adapter.fill == (90, 90) and np.count_nonzero(adapter.state().rows["lessons"]) == 20


def test_a_lesson_can_be_corrected_and_needs_no_earlier_step():
    text, stream = synthetic(8)
    adapter = make_adapter("robust", text)
    adapter.teach(stream[0], np.ones(5))
    assert not adapter.fill[0]
    for label, sureness, expected in ((1, 0.9, 1), (2, 0.2, 1), (3, 0.9, 3)):
        adapter.teach(stream[0], (1 - sureness) / 5 + sureness * np.eye(5)[label])
        assert list(adapter.state().owners) == [expected]


@pytest.mark.parametrize("name", ADAPTERS)
def test_teaching_refuses_bad_opinions_and_changes_only_robust(name):
    text, stream = synthetic(9)
    adapter = make_adapter(name, text)
    run(adapter, stream[:50])
    before = adapter.score(stream[0])
    for bad in (np.ones(4), np.zeros(5), np.full(5, np.nan), np.full(5, np.inf), np.eye(5)[0] - 0.1):
        with pytest.raises(UniAdapterError, match="probabilities"):
            adapter.teach(stream[0], bad)
    assert np.array_equal(adapter.score(stream[0]), before)
    adapter.teach(stream[0], np.eye(5)[before.argmin()])
    assert np.array_equal(adapter.score(stream[0]), before) == (name != "robust")


def test_rows_saved_without_lessons_join_rows_that_have_them():
    state = taught_adapter()[0].state()
    old = AdapterState(state.owners, {name: state.rows[name] for name in ("vectors", "counts", "ages")})
    names = ["a", "b", "c"]
    for first, second in ((old, state), (state, old)):
        learned = Learned("encoder", "fingerprint").with_state("robust", names, first)
        lessons = learned.with_state("robust", names, second, keep=True).states["robust"].rows["lessons"]
        assert (len(lessons), np.count_nonzero(lessons)) == (2 * len(state.owners), 20)


@settings(max_examples=25, deadline=None)
@given(st.integers(0, 999), st.sampled_from([1, 2, 9, 300]), st.sampled_from([0, 1e-4, 1]))
def test_robust_is_finite_at_any_sharpness_and_variety(seed, classes, noise):
    rng = np.random.default_rng(seed)
    text = unit(rng.normal(size=(classes, 6)))  # logits that differ by up to 200
    adapter = make_adapter("robust", text, 2)
    for embedding in text[0] + noise * rng.normal(size=(30, 6)):
        assert np.isfinite(adapter.step(embedding)).all()
        if rng.random() < 0.3:
            adapter.teach(embedding, rng.dirichlet(np.ones(classes)))


@given(st.lists(st.integers(-9, 9), min_size=1, max_size=30), st.integers(1, 30))
@settings(deadline=None)
def test_largest_is_the_start_of_a_stable_sort(values, count):
    values = np.array(values, float)
    count = min(count, len(values))
    assert np.array_equal(largest(values, count), np.argsort(-values, kind="stable")[:count])


def test_a_sample_off_its_neighbours_plane_is_strange():
    rng = np.random.default_rng(0)
    vectors = np.c_[rng.normal(size=(16, 2)), np.zeros(16)].astype("f4")
    inside, outside = (
        strangeness(vectors, np.arange(16), ((vectors - [0, 0, height]) ** 2).sum(1)) for height in (0, 2)
    )
    assert inside.residual < 0 and outside.residual > 2 and outside.nearest > inside.nearest + 1


def test_visitors_are_rare_and_a_move_changes_the_classes():
    labels = np.arange(800) % 40
    visited = labels[stream_order("visitors", labels, 0)]
    residents = np.argsort(-np.bincount(visited))[:3]
    assert list(np.flatnonzero(~np.isin(visited, residents))) == list(range(10, 66, 11))
    before, after = map(set, labels[stream_order("moved", labels, 0)].reshape(2, -1))
    assert len(before) == len(after) == 3 and not before & after
    for classes in (1, 2, 3):
        assert all(len(stream_order(order, labels % classes, 0)) for order in ("visitors", "moved"))


def test_a_look_is_compared_with_the_classes_once_and_never_taken_for_another(make, monkeypatch):
    classifier = make(adapter="none", use_size=False, reject_unknown=False)
    adapter = classifier.recognizer.lead.adapter
    compared = []
    cosines = adapter.cosines
    monkeypatch.setattr(adapter, "cosines", lambda vector: compared.append(vector) or cosines(vector))
    names = ["chair", "table", "sofa"]
    assert [prediction.label for prediction in classifier.classify(map(shape, names))] == names
    assert len(compared) == len(names)
