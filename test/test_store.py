"""Nothing that was taught or put on disk is lost or changed unasked."""

import errno
import os
import shutil
import stat
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from support import command, shape

from uniadapter_ros.cache import file as cache_file
from uniadapter_ros.cache import store as store_module
from uniadapter_ros.cache.merge import merge_files
from uniadapter_ros.cache.store import CacheStore
from uniadapter_ros.demo.furniture import MESHES
from uniadapter_ros.errors import StorageError
from uniadapter_ros.support import overwrite, storage

SHAPES = [shape(name, count=200) for name in MESHES]


def names_in(source):
    examples = cache_file.read(source).examples if isinstance(source, Path) else source.examples
    return sorted(examples.names.values())


def samples_in(contents):
    states = [learned.states.get("robust") for learned in contents.learned.values()]
    return sum(int(state.rows["counts"].sum()) for state in states if state and state.rows)


def teach(store, classifier, name):
    with store.teaching():
        classifier.teach(shape("mug", count=200) * len(name), name)


@pytest.fixture
def node(make, tmp_path, monkeypatch):
    """Starts what a node has: a store and its classifier."""
    monkeypatch.setattr(store_module, "_RETRY", 0)
    monkeypatch.setattr(store_module, "_RETRY_SAVE", 0)

    def start(path=tmp_path / "a", **given):
        classifier = make(cache_path=path, **given)
        return CacheStore(classifier, "/uniadapter"), classifier

    return start


@pytest.fixture
def other_file(make, tmp_path):
    def write(file, name, seen=3):
        classifier = make()
        classifier.classify(SHAPES[:seen])
        classifier.teach(shape("vase", count=200) * len(name), name)
        classifier.save(tmp_path / file)
        return tmp_path / file

    return write


@pytest.mark.parametrize("then", ["save", "teach", "close"])
@pytest.mark.parametrize("put", [shutil.move, shutil.copyfile])
def test_a_file_put_over_the_nodes_own_is_taken_in_and_kept(node, other_file, tmp_path, then, put):
    store, classifier = node()
    teach(store, classifier, "ours")
    fleet = other_file("fleet", "theirs")
    content = fleet.read_bytes()
    put(fleet, store.path)
    {"save": store.save, "teach": lambda: teach(store, classifier, "ours"), "close": store.close}[then]()
    assert names_in(store.path) == names_in(classifier) == ["ours", "theirs"]
    assert [copy.read_bytes() for copy in tmp_path.glob("a.replaced.*")] == [content]


def test_a_file_that_changes_during_a_save_is_not_overwritten(node, other_file, monkeypatch):
    (store, _), fleet, write = node(), other_file("fleet", "theirs"), storage.write
    monkeypatch.setattr(
        storage, "write", lambda *arguments: (write(*arguments), shutil.copy(fleet, store.path))
    )
    with pytest.raises(StorageError, match="changed by another program"):
        store.save()
    assert names_in(store.path) == ["theirs"]


def test_the_library_keeps_a_copy_of_another_writers_examples(make, other_file, tmp_path):
    path, classifier = other_file("a", "theirs"), make()
    classifier.teach(SHAPES[0], "ours")
    classifier.save(path)
    classifier.forget("ours")
    classifier.save(path)
    assert [names_in(copy) for copy in tmp_path.glob("a.replaced.*")] == [["theirs"]] and not names_in(path)


def test_a_copy_gives_what_it_holds_after_a_forget(node, tmp_path, capsys):
    (store, classifier), copy = node(), tmp_path / "copy"
    teach(store, classifier, "part")
    shutil.copy(store.path, copy)
    with store.teaching():
        classifier.forget("part")
    for inputs in (store.path, copy), (copy, store.path):
        merged = command(capsys, "cache", "merge", *inputs, "-o", tmp_path / f"merged-{inputs[0].name}")
        assert len(merged["taught"]) == 1
    store.update({"cache_path": copy})
    store.save()
    assert names_in(copy) == names_in(classifier) == ["part"]
    assert len(command(capsys, "teach", "--cache", tmp_path / "a", "--from-cache", copy)["taught"]) == 1
    classifier.forget("part")
    classifier.load(copy)
    assert names_in(classifier) == ["part"]


def test_each_site_keeps_its_own_examples_and_a_new_file_is_written_at_once(node, other_file, tmp_path):
    store, classifier = node()
    classifier.classify(SHAPES[:5])
    teach(store, classifier, "at a")
    store.update({"cache_path": other_file("b", "at site b")})
    assert names_in(classifier) == ["at site b"] and classifier.fill[0] == 3
    store.update({"cache_path": tmp_path / "c"})
    assert samples_in(cache_file.read(tmp_path / "c")) == 3
    store.update({"cache_path": tmp_path / "a"})
    store.close()
    assert [names_in(tmp_path / file) for file in "abc"] == [["at a"], ["at site b"], []]
    assert classifier.fill[0] == 5


def test_a_switch_to_a_damaged_file_is_refused_whole(node, tmp_path):
    store, classifier = node()
    teach(store, classifier, "ours")
    (tmp_path / "b").write_text("notes")
    with pytest.raises(StorageError, match="not a uniadapter cache"):
        store.update({"cache_path": tmp_path / "b", "top_k": 1})
    assert (store.path.name, classifier.settings.top_k, names_in(classifier)) == ("a", 5, ["ours"])


def test_a_switch_waits_for_a_request_under_way(node, tmp_path, monkeypatch):
    (store, classifier), back_up = node(), cache_file.CacheFile.back_up
    switch = threading.Thread(target=store.update, args=[{"cache_path": tmp_path / "b"}])

    def slowly(*arguments):
        switch.start()
        switch.join(0.2)
        return back_up(*arguments)

    classifier.classify(SHAPES[:4])
    monkeypatch.setattr(cache_file.CacheFile, "back_up", slowly)
    store.reset()
    switch.join()
    assert samples_in(cache_file.read(tmp_path / "a.before-reset.000001")) == 4 and store.path.name == "b"


def test_undo_backs_up_the_newer_learning_and_leaves_examples_as_they_are(node, tmp_path):
    store, classifier = node()
    classifier.classify(SHAPES[:2])
    teach(store, classifier, "old")
    store.reset()
    classifier.classify(SHAPES[:7])
    with store.teaching():
        classifier.forget("old")
    assert "a.before-undo.000001" in store.undo_reset()
    assert samples_in(cache_file.read(tmp_path / "a.before-undo.000001")) == 7
    assert classifier.fill[0] == 2 and not names_in(classifier)


def test_with_no_autosave_teaching_is_saved_and_learning_is_not(node, other_file):
    store, classifier = node(other_file("a", "theirs"), autosave_period=0)
    classifier.classify(SHAPES)
    teach(store, classifier, "ours")
    assert names_in(store.path) == ["ours", "theirs"] and samples_in(cache_file.read(store.path)) == 3


@pytest.mark.parametrize("rescue", ["space", "switch"])
def test_teaching_on_a_full_disk_is_an_error_and_is_saved_when_it_can_be(node, tmp_path, monkeypatch, rescue):
    def full(descriptor):
        if Path(f"/proc/self/fd/{descriptor}").resolve().is_relative_to(tmp_path / "full"):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    store, classifier = node(tmp_path / "full/a")
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        with pytest.raises(StorageError, match=r"not saved: cannot write .*full/a: No space"):
            teach(store, classifier, "part")
        if rescue == "switch":
            store.update({"cache_path": tmp_path / "b"})
    store.tick()
    assert names_in(store.path) == ["part"] and not store.problem


def test_a_node_takes_over_from_its_predecessor(node):
    (old, first), (new, second) = node(), node()
    first.classify(SHAPES[:4])
    teach(old, first, "late")
    new.tick()
    assert "in use" in new.problem
    old.close()
    new.tick()
    assert not new.problem and names_in(second) == ["late"] and second.fill[0] == 4
    assert "undo_reset" in new.reset()


def test_without_the_lock_nothing_is_reset_and_lessons_wait(node):
    (old, first), (new, second) = node(), node()
    second.classify(SHAPES[:2])
    with pytest.raises(StorageError, match=r"not reset.*in use"):
        new.reset()
    with pytest.raises(StorageError, match=r"not saved.*in use"):
        teach(new, second, "early")
    teach(old, first, "late")
    old.close()
    new.tick()
    assert names_in(new.path) == ["early", "late"] and second.fill[0] == 2


def test_saves_and_backups_keep_the_files_mode(node, tmp_path, capsys):
    store, classifier = node()
    store.save()
    command(capsys, "prepare", "--encoder", "builtin", "-o", tmp_path / "r.bundle")
    for path in (store.path, tmp_path / "r.bundle"):
        path.chmod(0o640)
    classifier.classify(SHAPES[:2])
    store.reset()
    store.save()
    command(capsys, "prepare", "--encoder", "builtin", "-o", tmp_path / "r.bundle")
    paths = store.path, tmp_path / "a.before-reset.000001", tmp_path / "r.bundle"
    assert {stat.S_IMODE(path.stat().st_mode) for path in paths} == {0o640}


@pytest.mark.full
@pytest.mark.parametrize("folder", ["rw", "ro"])
def test_a_single_file_bind_mount(other_file, tmp_path, folder):
    private = ["unshare", "--mount", "--map-root-user"]
    if not shutil.which("unshare") or subprocess.run([*private, "true"]).returncode:
        pytest.skip("needs a mount namespace")
    host, inside = other_file("host", "theirs"), tmp_path / "container"
    inside.mkdir()
    (inside / "a").touch()
    script = 'mount --bind -o "$4" "$2" "$2" && mount --bind "$1" "$2/a" && '
    script += '"$3" -m uniadapter_ros.cli teach --encoder builtin --cache "$2/a" --forget theirs'
    environment = {**os.environ, "XDG_STATE_HOME": str(tmp_path / "state")}
    subprocess.run(
        [*private, "sh", "-c", script, "-", host, inside, sys.executable, folder], check=True, env=environment
    )
    assert not names_in(host) and samples_in(cache_file.read(host)) == 3


def test_a_save_in_place_that_is_cut_short_loses_nothing(node, monkeypatch):
    def busy(source, target):
        if target == store.path:
            raise OSError(errno.EBUSY, os.strerror(errno.EBUSY))
        rename(source, target)

    def cut_short(source, target):
        target.write(source.read(500))
        raise OSError(errno.EIO, os.strerror(errno.EIO))

    store, classifier = node()
    rename = storage.rename
    teach(store, classifier, "one")
    monkeypatch.setattr(storage, "rename", busy)
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "copyfileobj", cut_short)
        with pytest.raises(StorageError, match="not saved"):
            teach(store, classifier, "second")
    assert names_in(store.path) == ["one", "second"]
    store.save()
    assert storage.read(store.path, "cache") and not overwrite.spare_of(store.path).exists()


class Robot(RuleBasedStateMachine):
    """The model: each file's names, the names in force, and how many samples each reset put away."""

    def __init__(self, make, root):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp(dir=root))
        self.make = make
        self.files, self.names, self.resets = {}, set(), {"a": [], "b": [], "c": []}
        self.site, self.lessons, self.foreign = "a", 0, False
        self.start(60)

    def start(self, period):
        self.classifier = self.make(cache_path=self.folder / self.site, autosave_period=period)
        self.store = CacheStore(self.classifier, "/uniadapter")

    def written(self):
        if self.foreign:
            self.names |= self.files[self.site]
        self.files[self.site], self.foreign = set(self.names), False

    def leave(self):
        if self.foreign or self.names != self.files.get(self.site, set()):
            self.written()

    def others(self):
        return sorted(self.files.keys() - {self.site})

    @rule(count=st.integers(1, 3))
    def learn(self, count):
        self.classifier.classify(SHAPES[:count])

    @rule()
    def teach(self):
        self.lessons += 1
        with self.store.teaching():
            self.classifier.teach(SHAPES[self.lessons % len(SHAPES)], f"part {self.lessons}")
        self.names.add(f"part {self.lessons}")
        self.written()

    @precondition(lambda self: self.names)
    @rule(data=st.data())
    def forget(self, data):
        name = data.draw(st.sampled_from(sorted(self.names)))
        with self.store.teaching():
            self.classifier.forget(name)
        self.written()
        self.names.remove(name)
        self.written()

    @rule()
    def save(self):
        self.store.save()
        self.written()
        assert samples_in(cache_file.read(self.store.path)) == samples_in(self.classifier.snapshot())

    @precondition(lambda self: self.site in self.files)
    @rule()
    def load(self):
        self.store.load()
        self.store.tick()
        self.names |= self.files[self.site]
        self.written()

    @rule()
    def reset(self):
        if held := samples_in(self.classifier.snapshot()):
            self.resets[self.site] = [*self.resets[self.site], held][-store_module.BACKUPS :]
        self.store.reset()
        assert not self.classifier.fill[0]

    @precondition(lambda self: self.resets[self.site])
    @rule()
    def undo(self):
        newer = samples_in(self.classifier.snapshot())
        self.store.undo_reset()
        self.written()
        assert samples_in(self.classifier.snapshot()) == self.resets[self.site].pop()
        if newer:
            assert samples_in(cache_file.read(max(self.folder.glob(f"{self.site}.before-undo.*")))) == newer

    @rule(site=st.sampled_from("abc"))
    def switch(self, site):
        self.store.update({"cache_path": self.folder / site})
        if site != self.site:
            self.leave()
            self.note_file()
            self.site, self.names = site, set(self.files.setdefault(site, set()))

    @rule(period=st.sampled_from([0, 60]))
    def restart(self, period):
        self.store.close()
        self.leave()
        self.note_file()
        self.start(period)

    def note_file(self):
        """Leaving writes the file also for learning alone."""
        if (self.folder / self.site).exists():
            self.files.setdefault(self.site, set())

    @precondition(lambda self: self.others() and self.site in self.files and not self.foreign)
    @rule(data=st.data(), over_ours=st.booleans())
    def merge(self, data, over_ours):
        other = data.draw(st.sampled_from(self.others()))
        merge_files([self.folder / other, self.store.path], self.folder / other, 30)
        self.files[other] |= self.files[self.site]
        if over_ours:
            shutil.copyfile(self.folder / other, self.store.path)
            self.files[self.site], self.foreign = set(self.files[other]), True

    @invariant()
    def everything_is_where_it_was_put(self):
        assert names_in(self.classifier) == sorted(self.names) and not self.store.problem
        for site, names in self.files.items():
            assert names_in(self.folder / site) == sorted(names)

    def teardown(self):
        self.store.close()


def test_any_sequence_of_requests_keeps_every_example(make, tmp_path):
    run_state_machine_as_test(
        lambda: Robot(make, tmp_path), settings=settings(max_examples=25, stateful_step_count=25)
    )
