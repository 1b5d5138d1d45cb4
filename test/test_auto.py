"""`encoder: auto`: with no network, when the image model comes late, and its download."""

import hashlib
import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from scenes import box
from support import class_folders, command, row_of, shape

from uniadapter_ros import Classifier, Frame, Pose, UniAdapterError, load_encoder
from uniadapter_ros.errors import ModelError
from uniadapter_ros.ros import latecomer


@pytest.fixture
def empty_hub(tmp_path, monkeypatch):
    """No copy of any model, and no network."""
    from huggingface_hub import constants

    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)


@pytest.fixture
def local_hub(tiny_models):
    """A server on this machine with one repository. Its `requests` are the paths that it was asked for."""
    files = {path.name: path.read_bytes() for path in tiny_models["clip"].iterdir()}

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.server.requests.append(self.path)
            name = self.path.partition("?")[0].rpartition("/")[2]
            body = files.get(name, b"")
            if "/tree/" in self.path:
                tree = [{"type": "file", "path": n, "size": len(b), "oid": "0"} for n, b in files.items()]
                body = json.dumps(tree).encode()
            elif self.path.startswith("/api/"):
                listing = {"id": "our/model", "sha": "a" * 40, "siblings": [{"rfilename": n} for n in files]}
                body = json.dumps(listing).encode()
            self.send_response(503 if self.server.down else 200)
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("ETag", hashlib.sha256(body).hexdigest())
            self.send_header("Content-Length", len(body))
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.down = [], False
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_with_no_network_any_name_works_on_builtin_and_the_log_says_so(empty_hub, caplog):
    classifier = Classifier(classes=["couch", "wine bottle", "my red chair", "qzx 12", "qzx 13"])
    assert [encoder.model.name for encoder in classifier.encoders] == ["builtin"]
    assert "builtin runs alone" in caplog.text and "SigLIP is not available" in caplog.text
    predictions = classifier.classify(map(shape, ["sofa", "bottle", "chair"]))
    assert [prediction.label for prediction in predictions] == classifier.classes[:3]
    classifier.update(classes=["chair", "part a [size=0.5 x 0.3 x 0.03]"])
    assert classifier.classify([box((0.5, 0.3, 0.03))])[0].label == "part a"


def test_with_no_network_the_commands_work_too(empty_hub, tmp_path, capsys, caplog):
    class_folders(tmp_path / "set", ["chair", "table"], 2)
    assert command(capsys, "evaluate", tmp_path / "set", "-o", tmp_path / "out")["rows"][0]["accuracy"] == 100
    command(capsys, "prepare", "--classes", "chair, qzx", "-o", tmp_path / "a.bundle")
    assert "in this bundle, builtin runs alone" in caplog.text
    assert Classifier(tmp_path / "a.bundle").classify([shape("chair")])[0].label == "chair"


def test_auto_stands_alone():
    with pytest.raises(UniAdapterError, match="cannot be joined"):
        Classifier("auto+builtin")
    with pytest.raises(UniAdapterError, match="several encoders"):
        load_encoder("auto")


def test_a_late_encoder_joins_tracks_and_goes_on_from_the_cache(encoder, tiny_models, tmp_path):
    late = load_encoder("clip-views", tiny_models["clip"])
    earlier = Classifier([encoder, late])
    earlier.classify([shape("table")])
    earlier.save(tmp_path / "a.cache")
    classifier, cloud = Classifier(encoder), row_of([shape("chair"), shape("sofa")])
    classifier.load(tmp_path / "a.cache")
    before = classifier.observe(Frame([cloud], 0, pose=Pose()))
    classifier.join(late)
    after = classifier.observe(Frame([cloud], 10**8, pose=Pose()))
    assert [p.id for p in after] == [p.id for p in before]
    assert classifier.snapshot().learned[late.fingerprint].states["robust"].rows["counts"].sum() == 3


def test_the_node_tries_again_when_the_network_comes_up(make, tiny_models, monkeypatch, caplog):
    classifier, states = make(), []

    def load(settings):
        states.append(len(states))
        if len(states) < 3:
            raise ModelError("no network")
        return load_encoder("clip-views", tiny_models["clip"])

    monkeypatch.setattr(latecomer, "load_image_model", load)
    monkeypatch.setattr(latecomer, "_FIRST_RETRY", 0.01)
    late = latecomer.Latecomer(classifier)
    late._thread.join(60)
    assert (late.state, late.problem, len(classifier.encoders)) == ("joined", "", 2)
    assert caplog.text.count("no network") == 1


@pytest.mark.full
def test_a_download_is_announced_is_made_once_and_is_not_retried(local_hub, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{local_hub.server_port}")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)

    def load():
        local_hub.requests.clear()
        code = "import uniadapter_ros as u; u.Classifier('clip-views', checkpoint='our/model')"
        return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=300)

    local_hub.down = True
    assert "cannot download our/model" in load().stderr
    assert sum("our/model" in path for path in local_hub.requests) == 1
    local_hub.down = False
    first = load()
    assert first.returncode == 0, first.stderr
    assert "downloading model.safetensors of our/model" in first.stderr and " MB" in first.stderr
    assert "100%" in first.stderr
    assert load().returncode == 0 and not any("our/model" in path for path in local_hub.requests)


@pytest.mark.full
def test_the_default_node_with_no_network_answers_and_says_so(graph, tmp_path):
    graph.environment |= {"HF_HOME": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}
    graph.start(encoder="auto", classes="[chair, qzx]")
    assert graph.ask(shape("chair")).detections[0].results[0].hypothesis.class_id == "chair"
    health = graph.health()
    assert health["image model"] == "unavailable" and "builtin runs alone" in health["message"]
    assert "builtin runs alone" in graph.log()


@pytest.mark.full
def test_the_default_node_answers_at_once_and_the_image_model_joins(graph, siglip):
    process = graph.start(encoder="auto")
    first = graph.ask(shape("chair")).detections[0]
    graph.until(lambda: "has joined" in graph.log(), 300)
    assert graph.log().index("listening on") < graph.log().index("has joined")
    later = graph.ask(shape("chair")).detections[0]
    assert (later.id, later.results[0].hypothesis.class_id) == (first.id, "chair")
    # Not compared with the first answer: on a quick machine the model has joined by then.
    alone = Classifier("builtin").classify([shape("chair")])[0]
    assert later.results[0].hypothesis.score > alone.confidence + 0.03
    health = graph.health()
    assert health["image model"] == "joined" and "siglip-views" in health["encoder"]
    graph.stop(process)
    graph.stop(graph.start(encoder="auto"))  # while it loads
