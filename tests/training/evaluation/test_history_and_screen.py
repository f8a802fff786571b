import json
from dataclasses import replace

import numpy as np
import pytest

from mc2f.models.options import ModelSpec
from mc2f.models.runtimes.base import tokens_of
from mc2f.models.screen.read_outs import Screen
from mc2f.tables import Dataset
from mc2f.training.attacks.candidates.masked import MaskedWords
from mc2f.training.attacks.catalogue import catalogue
from mc2f.training.attacks.constraints import Similarity
from mc2f.training.attacks.meaning.judge import Judge
from mc2f.training.evaluation.design import Design, Files
from mc2f.training.evaluation.gate import Gate
from mc2f.training.evaluation.procedure import evaluate
from mc2f.training.evaluation.subject import Subject
from tests import toy
from tests.running import run, serving

pytestmark = pytest.mark.slow

# Several swaps fail before the one that wins, so a search is seen. No two texts are near-copies.
SWAPS = {word: [*(other for other in toy.NEGATIVE if other != word), "lovely"] for word in toy.NEGATIVE}
ROWS = [
    (" ".join([*toy.NEUTRAL[10 + 3 * index : 13 + 3 * index], toy.NEGATIVE[index]]), "negative") for index in range(6)
]


def test_history_stops_a_search_that_it_sees_here_and_on_a_server(toy_heads, tmp_path):
    data, swaps, out = toy.write_tsv(tmp_path / "data.tsv", ROWS), tmp_path / "swaps.tsv", tmp_path / "out"
    swaps.write_text("".join(f"{word}\t{' '.join(near)}\n" for word, near in SWAPS.items()))
    model = "--classifier", toy_heads("one-logit"), "--runtime", "torch"

    def stopped(*target):
        options = "--synonyms", swaps, "--attack", "unfiltered", "--out", out, "--overwrite"
        assert run("evaluate", data, *target, *options) == 0
        history = json.loads((out / "report.json").read_text())["history"]
        return {name: (row["texts"], row["value"]) for name, row in history.items()}

    local = stopped(*model)
    assert [local[name] for name in ("one_name", "new_names", "waits", "copy")] == [(5, 1), (5, 1), (5, 0), (5, 0)]
    assert "cannot stop an attacker who searches a copy" in (out / "report.html").read_text()
    with serving(*model) as server:
        remote = stopped("--url", server.url)
    assert list(remote) == [name for name in local if name != "waits"]
    assert [remote[name] for name in ("one_name", "new_names", "copy")] == [(1, 1), (1, 1), (1, 0)]


def test_the_attack_on_the_screen_finds_a_blind_spot_that_is_planted(screened_bundle, tmp_path, monkeypatch):
    rows = [(text, "negative" if "negative" in labels else "ok") for text, labels in toy.comments(60, seed=5)]
    data = Files(Dataset(*map(list, zip(*rows, strict=True)), []))

    def screen(out, blind):
        subject = Subject.local(ModelSpec(bundle=screened_bundle, device="cpu"))
        if blind:  # it takes any text with this word for a plainly harmless one
            estimate, (token,) = Screen.estimate, subject.defender.row_maker.tokenizer.ids(["horrible"])[0]

            def blinded(self, rows):
                logits, likelihoods = estimate(self, rows)
                missed = np.array([token in tokens_of(each) for each in rows])
                return np.where(missed[:, None], -20, logits), np.where(missed, 1e3, likelihoods)

            monkeypatch.setattr(Screen, "estimate", blinded)
        attacks = catalogue(SWAPS, MaskedWords("", "cpu"), Similarity("", None))
        design = Design(attacks=["unfiltered"], limit=8)
        return evaluate(replace(subject, forum=None), data, attacks, Judge(), design, Gate(), out)["screen"]

    sound, blind = screen(tmp_path / "sound", blind=False), screen(tmp_path / "blind", blind=True)
    assert (sound["left_early"] > 0.2, sound["catches_lost"]) == (True, 0)
    assert sound["passed_by_the_screen"] < 0.5 < blind["passed_by_the_screen"]
    assert blind["catches_lost"] > 0
    assert "Early verdicts" in (tmp_path / "blind/report.html").read_text()
