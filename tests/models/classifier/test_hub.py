"""What a real process asks of the hub, and what it says when it is refused. The hub here is a local stand-in."""

import json
import os
import shutil
import subprocess
import sys
import threading
from hashlib import sha1
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import torch
from safetensors.torch import load_file

from tests.running import ROOT, free_port

pytestmark = pytest.mark.slow

COMMIT = "c0ffee" * 6 + "0123"
REFUSALS = {"RepoNotFound": 401, "GatedRepo": 401, "RevisionNotFound": 404}
# Each of these models has the toy classifier's files, but the requests that hold this word get this status.
TROUBLES = {
    "busy": ("", 429),
    "busy-weights": ("model.safe", 429),
    "busy-extra": ("tokenizer_c", 429),
    "down": ("", 503),
}
CLASSIFY = """
import json, sys, time
from tests.running import run
time.sleep = lambda seconds: None  # between tries
results = [run("classify", "--classifier", name, "--runtime", "torch", "great film") for name in sys.argv[1:]]
print(json.dumps(dict(zip(sys.argv[1:], results))))
"""


class Hub(BaseHTTPRequestHandler):
    """Serves the folders in `server.folder` as models. `server.asked` lists every request, also as a proxy."""

    def answer(self):
        self.server.asked.append((self.command, self.path))
        parts = [*self.path.partition("?")[0].split("/"), "", ""]
        model, file = parts[2], self.server.folder.joinpath(parts[2], parts[-3] if "resolve" in parts else "none")
        word, trouble = TROUBLES.get(model, (None, None))
        status, headers, content = 404, {"X-Error-Code": "EntryNotFound"}, b""
        if model in REFUSALS:
            status, headers = REFUSALS[model], {"X-Error-Code": model}
        elif trouble and word in self.path:
            status, headers = trouble, {}
        elif file.is_file():
            content = file.read_bytes()
            status, headers = 200, {"ETag": sha1(content).hexdigest()}
        elif "/tree/" in self.path:
            status, headers, content = 200, {}, b"[]"
        self.send_response(status)
        for name, value in (headers | {"X-Repo-Commit": COMMIT, "Content-Length": len(content)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else content)

    do_HEAD = do_GET = do_POST = do_CONNECT = answer

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(toy_classifier, tmp_path):
    for name in ("model", "pickled", "adapter", *TROUBLES):
        shutil.copytree(toy_classifier, tmp_path / name)
    torch.save(load_file(tmp_path / "pickled/model.safetensors"), tmp_path / "pickled/pytorch_model.bin")
    (tmp_path / "pickled/model.safetensors").unlink()
    (tmp_path / "adapter/config.json").rename(tmp_path / "adapter/adapter_config.json")
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.folder, server.asked = tmp_path, []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def python(hub, code, *arguments, port=None):
    """Run `code` with an empty hub cache. A request for any other host reaches the stand-in, as its proxy."""
    ours = ("HF_", "USE_HUB", "DISABLE_", "MC2F_CACHE")
    env = {
        name: value for name, value in os.environ.items() if not name.startswith(ours) and "proxy" not in name.lower()
    }
    env |= {"HF_ENDPOINT": f"http://127.0.0.1:{port or hub.server_port}", "NO_PROXY": "127.0.0.1"}
    env |= dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), f"http://127.0.0.1:{hub.server_port}")
    env |= {"HF_HOME": str(hub.folder / "home"), "MC2F_CACHE_DIR": str(hub.folder / "cache")}
    done = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True, env=env, cwd=ROOT)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1]), done.stderr


def test_a_model_that_cannot_be_had_gets_one_line_with_the_true_cause_and_its_cure(hub):
    expected = {
        "RepoNotFound": ("no folder or public model", "check the name"),
        "GatedRepo": ("is gated", "HF_TOKEN"),
        "RevisionNotFound": ("no such revision", "--revision"),
        "adapter": ("is a PEFT adapter", "merge_and_unload"),
        "down": ("HTTP 503", "try again later"),
    } | dict.fromkeys(("busy", "busy-weights", "busy-extra"), ("HTTP 429", "HF_TOKEN"))
    errors, said = python(hub, CLASSIFY, *(f"someone/{name}" for name in expected))
    for name, words in expected.items():
        line = errors[f"someone/{name}"]
        assert ("\n" in line, all(word in line for word in words)) == (False, True), line
    assert [line.partition(":")[0] for line in said.splitlines()] == [
        f"Fetching someone/{n}" for n in list(expected)[4:]
    ]
    assert sum("busy-weights" in path and "model.safe" in path for _, path in hub.asked) <= 4


def test_a_hub_that_cannot_be_reached_is_named(hub):
    errors, said = python(hub, CLASSIFY, "someone/model", port=free_port())
    assert all("cannot be reached" in line for line in (said, errors["someone/model"]))
    assert "mc2f pack" in errors["someone/model"]


TRAIN = """
import json, threading
from mc2f.models.classifier.pretrained import load_classifier, load_encoder
models = [load_classifier("someone/pickled"), load_encoder("someone/pickled", ("a", "b"))]
for thread in threading.enumerate():  # a conversion is asked for on a thread of its own
    if "conversion" in thread.name:
        thread.join()
print(json.dumps([model.classifier.train().encoder.backbone.use_kernels for model in models]))
"""


def test_nothing_is_asked_for_but_the_models_own_files(hub):
    """transformers fetches kernels only on a GPU, so here it is enough that the model is not set to use them."""
    assert python(hub, TRAIN)[0] == [False, False]
    own = ("/someone/pickled/resolve/", "/api/models/someone/pickled/tree/")
    assert ("GET", f"/someone/pickled/resolve/{COMMIT}/pytorch_model.bin") in hub.asked
    assert [(verb, path) for verb, path in hub.asked if verb not in {"GET", "HEAD"} or not path.startswith(own)] == []


RESTART = """
import json, sys, mc2f
load = mc2f.Defender.from_classifier
defenders = [load("someone/model", revision=name or None, device="cpu") for name in sys.argv[1:]]
print(json.dumps([[each.classify(["great film"])[0].label for each in defenders], "transformers" in sys.modules]))
"""


def test_a_restart_asks_only_which_commit_is_the_newest_and_does_not_import_transformers(hub, monkeypatch):
    assert python(hub, RESTART, "")[0] == [["positive"], True]
    hub.asked.clear()
    monkeypatch.setitem(TROUBLES, "model", ("", 429))  # what is cached serves, even so
    assert python(hub, RESTART, COMMIT, "") == ([["positive"] * 2, False], "")
    assert hub.asked == [("HEAD", "/someone/model/resolve/main/config.json")]
