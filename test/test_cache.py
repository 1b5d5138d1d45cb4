import copy
import csv
import json
import multiprocessing
import os
import pickle
import random
import resource
import threading
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from support import command, failure, shape

from uniadapter_ros import Classifier
from uniadapter_ros.cache import file as cache_file
from uniadapter_ros.cache.claim import Claim
from uniadapter_ros.cache.contents import Contents
from uniadapter_ros.cache.store import CacheStore
from uniadapter_ros.demo.furniture import MESHES
from uniadapter_ros.errors import StorageError
from uniadapter_ros.recognition.channel import Channel
from uniadapter_ros.settings import ADAPTERS
from uniadapter_ros.support import storage

SAMPLES = Path(__file__).with_name("samples")
AS_RELEASED = {
    "use_size": False,
    "reject_unknown": False,
}  # the settings under which the pinned answers were given
STREAM = [
    shape(name, seed, 300) * (1 + seed * np.array([0.1, 0, -0.05])) for seed in range(6) for name in MESHES
]


def held(classifier):
    return classifier.snapshot().summary()["prototypes"][classifier.settings.adapter]


@pytest.fixture
def saved(make, tmp_path):
    classifier = make()
    classifier.classify(STREAM[:8])
    classifier.teach(shape("mug"), "my mug")
    classifier.save(tmp_path / "a.cache")
    return classifier, tmp_path / "a.cache"


@pytest.mark.parametrize("adapter", ADAPTERS)
def test_after_save_and_load_scores_are_those_of_an_uninterrupted_run(make, tmp_path, adapter):
    first = make(adapter=adapter, prototypes_per_class=2)
    first.classify(STREAM[:44])
    first.save(tmp_path / "a")
    second = make(adapter=adapter, prototypes_per_class=2)
    second.load(tmp_path / "a")
    for a, b in zip(first.classify(STREAM[44:]), second.classify(STREAM[44:]), strict=True):
        assert np.allclose(a.probabilities, b.probabilities, atol=1e-6)


@pytest.mark.parametrize("adapter", ["robust", "uni-adapter"])
def test_classes_are_matched_by_name_and_nothing_is_lost_on_the_way(make, tmp_path, adapter):
    classifier = make(classes=["chair", "table", "flower_pot"], adapter=adapter, reject_unknown=False)
    classifier.classify(STREAM)
    before = held(classifier)
    classifier.update(classes=["Flower Pot", "sofa", "chair"], prototypes_per_class=1)
    assert classifier.fill[0] == before["chair"] + before["flower pot"]
    classifier.update(adapter="tda")
    classifier.save(tmp_path / "a")
    other = make(classes=["table", "chair", "flower pot"], adapter=adapter)
    other.load(tmp_path / "a")
    assert held(other) == before and other.fill[0] == sum(before.values())


def test_objects_are_named_and_learned_while_the_vocabulary_changes(make, monkeypatch):
    classifier, build, named = make(), Channel.__init__, []

    def slowly(*arguments):
        thread = threading.Thread(target=lambda: named.extend(classifier.classify(STREAM[:30])))
        thread.start()
        thread.join(30)
        build(*arguments)

    monkeypatch.setattr(Channel, "__init__", slowly)
    classifier.update(classes="furniture")
    assert len(named) == classifier.recognizer.lead.adapter.state().rows["counts"].sum() == 30


def foreign(path):
    (learned,) = cache_file.read(path).learned.values()
    path.unlink()
    cache_file.CacheFile(path).write(
        Contents({"0123": replace(learned, encoder="uni3d-s", fingerprint="0123")})
    )


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda p: p.write_bytes(p.read_bytes()[:-9]), "damaged"),
        (lambda p: p.write_bytes(p.read_bytes()[:-9] + b"123456789"), "checksum"),
        (lambda p: p.write_bytes(pickle.dumps({"a": 1})), "not a uniadapter cache"),
        (lambda p: storage.write(p, "bundle", {}, {}), "bundle, not a cache"),
        (lambda p: storage.write(p, "cache", {"version": 99}, {}), "version 99"),
        (foreign, "belongs to the encoder uni3d-s"),
    ],
)
def test_a_bad_file_is_refused_kept_and_harmless(saved, spoil, cause):
    classifier, path = saved
    spoil(path)
    content, before = path.read_bytes(), classifier.snapshot().summary()
    for action in (classifier.load, classifier.save):
        with pytest.raises(StorageError, match=cause):
            action(path)
    assert path.read_bytes() == content and classifier.snapshot().summary() == before


@given(st.one_of(st.integers(0, 1500), st.integers(0, 10**6)), st.binary(min_size=1, max_size=4))
def test_changed_bytes_are_refused(saved, place, junk):
    _, path = saved
    content = bytearray(path.read_bytes())
    place %= len(content)
    before = content[place : place + len(junk)]
    assume(before != junk and (before.strip() or junk.strip()))  # white space pads the header
    content[place : place + len(junk)] = junk
    path.with_suffix(".fuzzed").write_bytes(content)
    with pytest.raises(StorageError):
        cache_file.read(path.with_suffix(".fuzzed"))


JUNK = [None, -1, 0, 10**9, 1.5, "", "x", [], [[]], {}, {"x": 1}]
SPOILERS = [
    lambda a: a[:-1],
    lambda a: a[..., :-1],
    lambda a: a[None],
    lambda a: a.reshape(-1),
    lambda a: a + 1000,
    lambda a: -a.astype(np.int64),
    lambda a: a * np.nan,
    lambda a: np.zeros_like(a),
]


def places(tree):
    """Every (container, key) in a JSON tree."""
    keys = tree if isinstance(tree, dict) else range(len(tree)) if isinstance(tree, list) else ()
    return [place for key in keys for place in [(tree, key), *places(tree[key])]]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("version", [1, 2])
def test_a_malformed_file_with_a_good_checksum_is_refused_or_usable(saved, make, tmp_path, version):
    header, arrays = storage.read(saved[1] if version == 2 else SAMPLES / "format-1.cache", "cache")
    rng, path, outcomes = random.Random(0), tmp_path / "malformed", Counter()
    for _ in range(150):
        own, spoilt = (
            {key: copy.deepcopy(header[key]) for key in header if key not in ("kind", "version")},
            dict(arrays),
        )
        if rng.random() < 0.5:
            container, key = rng.choice(places(own))
            container[key] = rng.choice(JUNK)
        else:
            name = rng.choice(sorted(arrays))
            spoilt[name] = rng.choice(SPOILERS)(arrays[name])
        storage.write(path, "cache", {**own, "version": version}, spoilt)
        classifier = make()
        try:
            classifier.load(path)
        except StorageError:
            outcomes["refused"] += 1
            assert not classifier.fill[0] and not classifier.taught()
        else:
            outcomes["usable"] += 1
            assert 0 < classifier.classify(STREAM[:1])[0].confidence <= 1
    assert outcomes["refused"] > 50 and outcomes["usable"] > 5


def save_forever(path, content, started):
    with Claim(path):
        file = cache_file.CacheFile(path)
        file.accept(file.digest())
        started.send(None)
        while True:
            file.write(content)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.full
def test_200_kills_always_leave_a_whole_file(saved):
    (classifier, path), rng, interrupted = saved, random.Random(0), 0
    content, context = classifier.snapshot(), multiprocessing.get_context("fork")
    for _ in range(200):
        receiver, sender = context.Pipe(False)
        process = context.Process(target=save_forever, args=(path, content, sender))
        process.start()
        assert receiver.poll(30)
        time.sleep(rng.uniform(0, 0.01))
        process.kill()
        process.join()
        interrupted += len(storage.abandoned_drafts(path))
        assert cache_file.read(path).summary() == content.summary()
        assert len(storage.abandoned_drafts(path)) <= 1
    assert interrupted > 10


def test_a_full_disk_is_reported_and_the_old_file_stands(saved):
    classifier, path = saved
    content, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(StorageError, match=r"cannot write .*: File too large"):
            classifier.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == content and not storage.abandoned_drafts(path)


def test_a_place_that_cannot_be_written_is_reported(make):
    store = CacheStore(make(cache_path=f"/proc/{os.getpid()}/a.cache"), "/node")
    assert "cannot write" in store.problem
    with pytest.raises(StorageError, match="cannot write"):
        store.save()


def test_resets_are_undone_in_turn_even_after_saves_and_a_restart(make):
    classifier = make()
    store = CacheStore(classifier, "/node")
    states = []
    for clouds in (STREAM[:9], STREAM[9:11]):
        classifier.classify(clouds)
        states.append(held(classifier))
        store.reset()
        store.save()
    store.close()
    classifier = make()
    store = CacheStore(classifier, "/node")
    for state in reversed(states):
        store.undo_reset()
        assert held(classifier) == state
    with pytest.raises(StorageError, match="no reset to undo"):
        store.undo_reset()


def test_cache_command_shows_and_merges(saved, make, tmp_path, capsys):
    (first, a), second, b, out = (
        saved,
        make(classes="furniture", reject_unknown=False),
        tmp_path / "b",
        tmp_path / "out",
    )
    second.classify(STREAM)
    second.teach(shape("vase"), "urn")
    second.save(b)
    assert command(capsys, "cache", a)["prototypes"]["robust"] == held(first)
    merged = command(capsys, "cache", "merge", a, b, "-o", out, "--prototypes-per-class", 2)
    assert max(merged["prototypes"]["robust"].values()) == 2
    assert [example["name"] for example in merged["taught"]] == ["my mug", "urn"]
    assert cache_file.read(out).learned[first.encoder.fingerprint].states["robust"].rows[
        "counts"
    ].sum() == 8 + len(STREAM)
    first.load(out)
    assert first.classify([shape("vase", 1)])[0].label == "urn"
    assert "exists" in failure(capsys, "cache", "merge", a, b, "-o", out)
    foreign(b)
    assert "different encoders" in failure(capsys, "cache", "merge", a, b, "-o", tmp_path / "other")


def pinned_answers(classifier):
    predictions = classifier.classify([shape(name, 7, 600, yaw=1) for name in MESHES])
    return [p.label for p in predictions], [p.confidence for p in predictions]


def assert_as_pinned(classifier, key):
    """The first release's sure answers stand. The others depend on the gate of `robust`."""
    pinned = json.loads((SAMPLES / "format-1.json").read_text())[key]
    answers = zip(*pinned_answers(classifier), strict=True)
    sure = [(now, then) for now, then in zip(answers, pinned, strict=True) if then[1] > 0.9]
    assert len(sure) > 3
    for (label, confidence), then in sure:
        assert [label, confidence] == [then[0], pytest.approx(then[1], abs=0.06)]


def test_a_cache_of_format_1_opens_whole_and_survives_saving(make, tmp_path):
    old, expected = SAMPLES / "format-1.cache", json.loads((SAMPLES / "format-1.json").read_text())["summary"]
    classifier = make(classes="furniture, bottle, bowl, mug, vase", **AS_RELEASED)
    classifier.load(old)
    classifier.save(tmp_path / "new")
    assert_as_pinned(classifier, "cache")
    contents, (_, arrays) = cache_file.read(tmp_path / "new"), storage.read(old, "cache")
    assert expected.items() <= contents.summary().items()
    for example in contents.examples:
        assert np.array_equal(example.sample.xyz, arrays[f"example/{example.id}/xyz"])
        assert np.array_equal(example.sample.rgb, arrays.get(f"example/{example.id}/rgb"))
    for adapter, state in contents.learned[expected["fingerprint"]].states.items():
        assert all(
            np.array_equal(np.sort(rows, 0), np.sort(arrays[f"{adapter}/{name}"], 0))
            for name, rows in state.rows.items()
            if name != "lessons"
        )
    small = cache_file.read(SAMPLES / "format-1-small.cache").summary()
    assert small["prototypes"] == {adapter: {"chair": 1} for adapter in ("robust", "uni-adapter", "tda")}


def test_a_bundle_of_format_1_opens_whole(encoder):
    classifier = Classifier(SAMPLES / "format-1.bundle", **AS_RELEASED)
    assert (classifier.encoder.fingerprint, classifier.settings.top_k) == (encoder.fingerprint, 2)
    assert_as_pinned(classifier, "bundle")


@pytest.mark.full
def test_the_demo_bag_is_named_as_in_the_first_release(tmp_path, capsys):
    def rows(path):
        return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))

    pinned = rows(SAMPLES / "demo-predictions.csv")
    command(capsys, "export", "demo", tmp_path / "bag", "--limit", len(pinned) // 10)
    options = [f"--{name.replace('_', '-')}={value}" for name, value in AS_RELEASED.items()]
    for tracking in ("true", "false"):
        run = "evaluate", tmp_path / "bag", "--methods", "robust", "--encoder", "builtin", *options
        command(capsys, *run, "--tracking", tracking, "-o", tmp_path / tracking)
    tracked, untracked = (rows(tmp_path / name / "predictions.csv") for name in ("true", "false"))
    assert [(r["track"], r["label"]) for r in tracked] == [(r["track"], r["label"]) for r in pinned]
    sure = [n for n, r in enumerate(pinned) if float(r["untracked_confidence"]) > 0.9]
    assert len(sure) > len(pinned) / 2
    assert [untracked[n]["label"] for n in sure] == [pinned[n]["untracked_label"] for n in sure]


def test_two_threads_that_update_both_have_their_way(make, monkeypatch):
    classifier, build = make(), Channel.__init__
    other = threading.Thread(target=lambda: classifier.update(top_k=2))

    def slowly(*arguments):
        other.start()
        other.join(0.2)
        build(*arguments)

    monkeypatch.setattr(Channel, "__init__", slowly)
    classifier.update(adapter="tda")
    other.join()
    assert (classifier.settings.adapter, classifier.settings.top_k) == ("tda", 2)


def test_files_of_format_1_work_under_the_present_defaults(tmp_path, capsys):
    classifier = Classifier(SAMPLES / "format-1.bundle", classes="chair, sofa")
    classifier.load(SAMPLES / "format-1.cache")
    others = held(classifier)["table"]
    assert [p.label for p in classifier.classify([shape("chair", 9), shape("sofa", 9)])] == ["chair", "sofa"]
    classifier.save(tmp_path / "new")
    merged = command(
        capsys, "cache", "merge", SAMPLES / "format-1.cache", tmp_path / "new", "-o", tmp_path / "both"
    )
    assert held(classifier)["table"] == others and merged["prototypes"]["robust"]["table"] >= others
