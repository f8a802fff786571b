from dataclasses import fields
from pathlib import Path

import pytest

from mc2f import UserError
from mc2f.models.options import ModelSpec
from mc2f.server.config import ModelEntry, read_config
from tests.running import run

EVERYTHING = """
[models."abuse/v2"]
classifier = "org/model"
revision = "abc"
task = "multi-label"
label_map = { LABEL_0 = "insult" }
device = "cpu"
runtime = "torch"
precision = "fp32"
defence = false
on_flag = "observe"
protect = ["insult"]
thresholds = { insult = 1 }
terms = "wörter.csv"
language = "de"
harmless = "ok"
format = "html"
full_depth = true
categories = { insult = "harassment" }

[models.spam]
bundle = "/bundles/spam"

[models.shipped]
bundle = "builtin:abuse"
"""


def read(folder, content, defaults=None):
    (folder / "models.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_config(folder / "models.toml", defaults or ModelSpec())


@pytest.mark.parametrize(("start", "newline"), [("", "\n"), ("\ufeff", "\r\n")], ids=["plain", "from Notepad"])
def test_each_field_of_a_spec_has_a_key_and_flags_are_the_defaults(tmp_path, start, newline):
    defaults = ModelSpec(bundle=Path("/opt/bundle"), on_flag="abstain")
    abuse, spam, shipped = read(tmp_path, start + EVERYTHING.replace("\n", newline), defaults).values()
    expected = {"bundle": None, "classifier": "org/model", "revision": "abc", "task": "multi-label"}
    expected |= {"label_map": {"LABEL_0": "insult"}, "device": "cpu", "runtime": "torch", "precision": "fp32"}
    expected |= {"defence": False, "on_flag": "observe", "protect": ("insult",), "harmless": ("ok",)}
    expected |= {"thresholds": {"insult": 1}, "terms": tmp_path / "wörter.csv", "language": "de"}
    expected |= {"text_format": "html", "full_depth": True}
    assert expected.keys() == {field.name for field in fields(ModelSpec)}
    assert abuse == ModelEntry(ModelSpec(**expected), {"insult": ("harassment",)})
    assert spam == ModelEntry(ModelSpec(bundle=Path("/bundles/spam"), on_flag="abstain"))
    assert shipped.spec.bundle == Path("builtin:abuse")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "names no model"),
        ("models:\n  spam:\n", "not valid TOML"),
        ('bundle = "a"', "outside a model"),
        ('[[models]]\nname = "a"', "[models.spam]"),
        ('[models]\nbundle = "a"', "[models.NAME]"),
        ('[models."a@b"]', "letters"),
        ("[models.a]\n[models.a]", "twice"),
        ("[models.spam]\n", "it names no model"),
        ('[models.spam]\nprotect = "spam"', "it names no model"),
        ("[models.a]\nthreshold = {x = 0.5}", "thresholds"),
        ("[models.a]\nthresholds = {x = 80}", "thresholds.x"),
        ("[models.a]\nthresholds = {x = nan}", "thresholds.x"),
        ('[models.a]\non_flag = "block"', "'abstain'"),
        ('[models.a]\nbundle = "C:\\bundles"', "with / in paths"),
        ('[models.a]\nbundle = "a"\nclassifier = "b"', "not both"),
        ("[models.a]".encode("utf-16"), "UTF-8"),
        ("#" * 300_000, "limit"),
    ],
    ids=lambda value: value[:24],
)
def test_a_mistake_gets_one_line_with_the_file_and_the_cause(tmp_path, content, cause):
    with pytest.raises(UserError) as error:
        read(tmp_path, content)
    assert ("models.toml" in str(error.value), cause in str(error.value), "\n" in str(error.value)) == (
        True,
        True,
        False,
    )


def test_serve_names_a_missing_file_and_a_second_source_of_models(tmp_path):
    assert "cannot read" in run("serve", "--config", tmp_path / "none.toml")
    assert "move the bundle" in run("serve", "bundle", "--config", tmp_path / "none.toml")
