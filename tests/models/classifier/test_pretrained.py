"""Models as the hub has them, and the ways in which they cannot be had."""

import json
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModel, AutoModelForTokenClassification

from mc2f import Defender, UserError
from mc2f.models.classifier.pretrained import load_encoder
from tests import toy
from tests.running import MC2F, free_port, run


@pytest.fixture
def model(toy_classifier, tmp_path):
    return shutil.copytree(toy_classifier, tmp_path / "model")


def edit_config(folder, **fields):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


def load(folder, **options):
    return Defender.from_classifier(folder, runtime="torch", device="cpu", **options)


def test_unnamed_labels_are_renamed_by_name_or_number(model):
    edit_config(model, id2label={0: "LABEL_0", 1: "LABEL_1"})
    defender = load(model, label_map={"label_0": "pan", "1": "praise"}, protect="Pan")
    assert [verdict.label for verdict in defender.classify(["awful film", "great film"])] == ["pan", "praise"]
    with pytest.raises(UserError, match="the classes are LABEL_0, LABEL_1"):
        load(model, label_map={"LABEL_2": "x"})
    with pytest.raises(UserError, match="one name"):
        load(model, label_map={"LABEL_0": "x", "LABEL_1": "X"})


def test_a_task_overrules_a_config_that_does_not_say_multi_label(model):
    (single,), (multi,) = (load(model, task=task).classify(["great film"]) for task in (None, "multi-label"))
    assert sum(single.probs) == pytest.approx(1, abs=1e-12) != sum(multi.probs)
    with pytest.raises(UserError, match="2 logits"):
        load(model, task="one-logit")


def tag_tokens(folder):
    AutoModelForTokenClassification.from_config(AutoConfig.from_pretrained(folder)).save_pretrained(folder)


def drop_head(folder):
    AutoModel.from_pretrained(folder).save_pretrained(folder)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (tag_tokens, "tags tokens"),
        (drop_head, "no trained classification head"),
        (lambda at: (at / "model.safetensors").write_text("version https://git-lfs.github.com/spec/v1\n"), "lfs pull"),
        (lambda at: (at / "model.safetensors").write_bytes((at / "model.safetensors").read_bytes()[:999]), "damaged"),
        (lambda at: edit_config(at, id2label=dict(enumerate("abc"))), "names 3 labels, but its head has 2"),
        (lambda at: edit_config(at, id2label={1: "a", 2: "b"}), "id2label"),
        (lambda at: edit_config(at, id2label={0: "a", 1: "a"}), "id2label"),
        (lambda at: edit_config(at, problem_type="regression"), "regression head"),
        (lambda at: edit_config(at, model_type="own", auto_map={"AutoConfig": "own.Config"}), "code of its own"),
        (lambda at: (at / "config.json").unlink(), "no config.json"),
        (lambda at: [path.unlink() for path in at.glob("tokenizer*")], "no tokenizer files"),
    ],
)
def test_a_model_that_does_not_fit_is_refused_by_name(model, spoil, cause):
    load(model)  # what is cached of the sound model must not hide the fault
    spoil(model)
    with pytest.raises(UserError, match=cause) as refusal:
        load(model)
    assert "\n" not in str(refusal.value)


def test_an_encoder_with_a_weight_missing_or_misshapen_is_refused_but_needs_no_pooler(model):
    weights = load_file(model / "model.safetensors")
    save_file({name: weight for name, weight in weights.items() if "pooler" not in name}, model / "model.safetensors")
    assert load_encoder(str(model), toy.LABELS).labels == toy.LABELS
    for fields in ({"num_hidden_layers": 5}, {"num_hidden_layers": 1, "intermediate_size": 7}):
        edit_config(model, **fields)
        with pytest.raises(UserError, match="would start at random"):
            load_encoder(str(model), toy.LABELS)


class Hub(BaseHTTPRequestHandler):
    """Refuses as the real hub does: the model's name says how."""

    def do_HEAD(self):
        self.send_response(404 if "Revision" in self.path else 401)
        self.send_header("X-Error-Code", self.path.split("/")[2])
        self.send_header("Content-Length", "0")
        self.end_headers()

    do_GET = do_HEAD

    def log_message(self, *arguments):
        pass


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "reachable", "cause", "cure"),
    [
        ("someone/RepoNotFound", True, "no folder or public model", "check the name"),
        ("someone/GatedRepo", True, "is gated", "HF_TOKEN"),
        ("someone/RevisionNotFound", True, "no such revision", "--revision"),
        ("someone/model", False, "cannot be reached", "mc2f pack"),
    ],
)
def test_a_model_that_cannot_be_had_gets_one_line_with_cause_and_cure(name, reachable, cause, cure, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        endpoint = f"http://127.0.0.1:{hub.server_port if reachable else free_port()}"
        env = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        env |= {"HF_ENDPOINT": endpoint, "HF_HOME": str(tmp_path), "NO_PROXY": "127.0.0.1"}
        done = subprocess.run([*MC2F, "classify", "--classifier", name, "a"], capture_output=True, text=True, env=env)
        hub.shutdown()
    (line,) = done.stderr.splitlines()
    assert (done.returncode, cause in line, cure in line) == (1, True, True)


def test_a_mistyped_folder_is_not_looked_up_as_a_bundle():
    assert "not a bundle" in run("classify", "--bundle", "someone/model", "a")
    assert "no folder or public model" in run("classify", "--classifier", "./no/such/folder", "a")


@pytest.mark.slow
def test_a_restart_reads_the_cache_and_does_not_import_transformers(model):
    first = Defender.from_classifier(model, device="cpu").classify(["great film"])[0].probs
    code = "import sys, mc2f; d = mc2f.Defender.from_classifier(sys.argv[1], device='cpu')\n"
    code += "print(d.classify(['great film'])[0].probs[0], 'transformers' in sys.modules)"
    probability, imported = subprocess.check_output([sys.executable, "-c", code, model], text=True).split()
    assert (float(probability), imported) == (pytest.approx(first[0]), "False")
