"""Where the recipes write. Their slow parts are replaced: test_training.py runs those."""

import shutil
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from uniadapter_ros.errors import UniAdapterError
from uniadapter_ros.support import storage
from uniadapter_ros.training import builtin, everyday, gate, style, teacher
from uniadapter_ros.training.corpus import Shape

NEW = b"new weights"
OLD = b"shipped weights"


def quick_builtin(monkeypatch):
    monkeypatch.setattr(builtin, "load_corpus", lambda data: [])
    monkeypatch.setattr(builtin, "embed_classes", lambda *_: [])
    monkeypatch.setattr(builtin, "teacher_embeddings", lambda *_: None)
    monkeypatch.setattr(builtin, "train", lambda *given: storage.replace_file(given[4], NEW))
    return builtin, "BUILTIN_WEIGHTS", ["data"]


def quick_gate(monkeypatch):
    fitted = SimpleNamespace(write=lambda path: storage.replace_file(path, NEW))
    monkeypatch.setattr(gate, "fitted_gate", lambda *_: fitted)
    return gate, "GATE", ["embeddings"]


def quick_style(monkeypatch):
    monkeypatch.setattr(style, "measure", lambda data: ({}, {"grey": np.ones(3)}))
    return style, "STYLE", ["data"]


def quick_everyday(monkeypatch):
    monkeypatch.setattr(everyday, "embed", lambda *_: np.ones(3))
    return everyday, "VECTORS", []


@pytest.fixture(params=[quick_builtin, quick_gate, quick_style, quick_everyday])
def recipe(request, monkeypatch, tmp_path):
    """A recipe, run in an empty folder, whose installed file is a stand-in."""
    module, constant, arguments = request.param(monkeypatch)
    installed = tmp_path / "package" / getattr(module, constant).name
    storage.replace_file(installed, OLD)
    monkeypatch.setattr(module, constant, installed)
    work = tmp_path / "work"
    work.mkdir()
    monkeypatch.chdir(work)

    def run(*options):
        monkeypatch.setattr(sys, "argv", ["recipe", *arguments, *map(str, options)])
        module.main()

    return SimpleNamespace(run=run, installed=installed, work=work)


def test_a_recipe_replaces_the_installed_file_only_when_asked(recipe):
    recipe.run()
    recipe.run("--output", "other/mine")
    size = (recipe.work / recipe.installed.name).stat().st_size
    assert (recipe.work / "other/mine").stat().st_size == size != len(OLD)
    assert recipe.installed.read_bytes() == OLD
    recipe.run("--install")
    assert recipe.installed.stat().st_size == size


def test_a_recipe_refuses_an_output_that_it_must_not_or_cannot_write(recipe, monkeypatch, capsys):
    (recipe.work / "link").symlink_to(recipe.installed)
    shutil.copy(recipe.installed, recipe.work / "file")
    monkeypatch.chdir(recipe.installed.parent)
    for options, cause in [
        ([], "give --install"),
        (["-o", recipe.work / "link"], "give --install"),
        (["-o", recipe.work], "is a folder"),
        (["-o", recipe.work / "file" / "weights"], "not a writable folder"),
        (["-o", "mine", "--install"], "not allowed with"),
    ]:
        with pytest.raises(SystemExit):
            recipe.run(*options)
        assert cause in capsys.readouterr().err
    assert recipe.installed.read_bytes() == OLD


def test_the_teacher_resumes_only_on_the_same_shapes(tmp_path, monkeypatch):
    encoder = SimpleNamespace(encode=lambda clouds: np.array([cloud[0, :3] for cloud in clouds]))
    monkeypatch.setattr(teacher, "load_encoder", lambda *_, **__: encoder)
    rng = np.random.default_rng(0)
    shapes = [Shape(rng.normal(size=(5, 3)), name, "set") for name in "aabbcc"]
    first = teacher.teacher_embeddings(shapes, tmp_path / "teacher")
    assert np.array_equal(teacher.teacher_embeddings(shapes, tmp_path / "teacher"), first)
    with pytest.raises(UniAdapterError, match="other data"):
        teacher.teacher_embeddings(shapes[::-1], tmp_path / "teacher")
