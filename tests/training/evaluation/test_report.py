"""Each verdict, read in a real browser."""

import json
import re

import pytest

from mc2f.tables import Dataset
from mc2f.training.attacks.catalogue import catalogue
from mc2f.training.attacks.meaning.judge import Judge
from mc2f.training.evaluation.design import Files
from mc2f.training.evaluation.gate import Gate
from mc2f.training.evaluation.report.conclusion import Summary
from mc2f.training.evaluation.report.report_page import ATTACKS
from tests.pages import assert_legible, requests_of
from tests.training.evaluation.planted import STURDY, WEIGHTS, Planted, data, evaluated

pytestmark = pytest.mark.slow

HALF = WEIGHTS | {"so-so": 1, "okay": 1}  # only the negative texts fall


@pytest.mark.parametrize(
    ("before", "after", "verdict", "words"),
    [
        (WEIGHTS, STURDY, "better", ["Better. ", "100.0% with the defence and 0.0% without: +100.0 points"]),
        (STURDY, HALF, "worse", ["Worse. ", "50.0% with the defence and 100.0% without: \u221250.0 points", "Do not"]),
        (HALF, HALF | {"0": -2}, "cannot_tell", ["Can't tell. ", "could be chance", "+3.3 points", "label 220"]),
        (WEIGHTS, WEIGHTS, "cannot_tell", ["Can't tell. ", "Every attacked text fell"]),
    ],
    ids=["better", "worse", "cannot tell", "both at zero"],
)
def test_the_report_opens_with_its_verdict(before, after, verdict, words, tmp_path, page):
    systems = {"undefended": Planted(weights=before), "defended": Planted(weights=after)}
    assert evaluated(systems, tmp_path / "out")["verdict"] == verdict
    requested = requests_of(page)
    page.goto((tmp_path / "out/report.html").as_uri())
    said = page.locator("h1 + .verdict").inner_text()
    assert said.startswith(words[0])
    assert [phrase for phrase in [*words, "The cost.", "What to do next."] if phrase not in said] == []
    page.evaluate("document.querySelectorAll('details').forEach((each) => (each.open = true))")
    assert_legible(page)
    assert [url for url in requested if not url.startswith(("file:", "data:"))] == []


def test_broken_texts_come_before_attacks_and_each_attack_names_its_system_and_outcome(tmp_path, page):
    rows = data()
    hostile = "<script>alert(1)</script> good \u202ebrand"
    files = Files(Dataset([*rows.texts, hostile], [*rows.labels, "positive"], []))
    systems = {"undefended": Planted(), "defended": Planted(weights=HALF | {"\u202ebrand": -9})}
    evaluated(systems, tmp_path / "out", files=files, gate=Gate(max_clean_cost=0.05))
    page.goto((tmp_path / "out/report.html").as_uri())
    first, *attacks = page.locator(".example").all_inner_texts()
    assert ("<script>alert(1)</script> good <U+202E>brand" in first, page.locator("script").count()) == (True, 0)
    outcomes = {tuple(re.findall(r"(With\w*) the defence: (\w+)", each)) for each in attacks}
    assert outcomes == {(("Without", "fooled"), ("With", "fooled")), (("Without", "fooled"), ("With", "right"))}
    assert set(page.locator(".attack").first.locator("mark").all_inner_texts()) == {"bad", "awful", "flawed", "weak"}
    assert "the clean accuracy that the defence costs is 3.2%, at most 5.0%" in page.inner_text(".pass")
    assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")


def test_the_verdict_claims_only_what_was_checked_and_leads_to_the_attacks_that_win(tmp_path, page):
    systems = {"undefended": Planted(), "defended": Planted(weights=HALF)}
    report = evaluated(systems, tmp_path / "out", attacks=["beam", "deepwordbug"], limit=6)
    page.goto((tmp_path / "out/report.html").as_uri())
    assert page.inner_text(".verdict h2 + p").startswith("Nothing checked that the attacks keep the meaning.")
    assert len(re.findall(r"ke(?:eps?|pt) the meaning", page.text_content("main"))) == 1

    lines = map(json.loads, (tmp_path / "out/examples.jsonl").read_text().splitlines())
    wins = {(line["attack"], line["original"]) for line in lines if line["system"] == "defended" and line["valid"]}
    links = page.locator(".verdict a").all()
    assert {link.inner_text() for link in links} == {attack for attack, _ in wins} >= {"unfiltered", "beam"}
    for link in links:
        name = link.inner_text()
        texts = sum(attack == name for attack, _ in wins)
        assert f"{name} {ATTACKS[name]}, and won on at least {texts} text" in page.inner_text("#winners")
        link.click()
        assert f"The {name} attack {ATTACKS[name]}." in page.inner_text(":target")
        assert "With the defence: fooled" in page.inner_text(":target")
    for part in page.locator(".attack, .warning, table").all_text_contents():
        assert [
            name for name in ("unfiltered", "beam", "deepwordbug") if name in part and ATTACKS[name] not in part
        ] == []

    assert Summary.of(report | {"judge": "a/model"}).lines()[1].startswith("A language model judged")


def test_every_attack_is_explained():
    assert set(catalogue(None, lambda count: None, lambda *arguments, **options: None)) <= set(ATTACKS)


def test_it_advises_no_limit_beyond_the_file(tmp_path, page):
    systems = {"undefended": Planted(weights=HALF), "defended": Planted(weights=HALF)}
    report = evaluated(systems, tmp_path / "out", limit=6, attack_classes=["positive"])
    page.goto((tmp_path / "out/report.html").as_uri())
    assert re.findall(r"--limit (\w+)", page.inner_text("main")) == ["15"]  # the file's positive texts

    def advice(attackable, gained):
        report["attackers"]["all"]["valid"]["difference"] |= {"value": gained / 6, "gained": gained}
        return Summary.of(report | {"texts_attackable": attackable}).advice[0]

    assert advice(6, 0).startswith("Every text that can be attacked was. Label more")
    assert advice(6, 1).endswith("was. A difference of this size takes about 50 texts to settle, so label 44 more.")
    assert advice(49, 1).startswith("Attack all 49 texts with --limit 49. ")
    assert "about --limit 50 would settle" in advice(50, 1)


def test_wins_that_change_the_meaning_count_in_the_raw_figures_alone(tmp_path):
    judge = Judge(lambda pairs: [float("okay" not in second) for _, second in pairs])
    report = evaluated({"undefended": Planted()}, tmp_path / "out", judge=judge)
    assert (report["undefended"]["worst_case"], report["undefended"]["valid_worst_case"]) == (0, 0.5)
    row = report["attackers"]["queries_100"]
    assert (row["raw"]["undefended"]["value"], row["valid"]["undefended"]["value"]) == (0, 0.5)
    assert (report["verdict"], report["by_queries"]["undefended"][0]) == (
        "cannot_tell",
        {"queries": 1, "valid": 1, "raw": 1},
    )
    lines = map(json.loads, (tmp_path / "out/examples.jsonl").read_text().splitlines())
    assert {(line["label"], line["valid"]) for line in lines} == {("positive", False), ("negative", True)}


def test_a_defence_that_only_lowers_the_threshold_is_not_called_better(tmp_path):
    # Half of the innocent texts are mild, and the "defence" gives them the label along with every attacked text.
    class Eager(Planted):
        def ask(self, texts):
            return Planted(weights=WEIGHTS | {"shift": 1.5}).ask([f"{text} shift" for text in texts])

    rows, mild = data(60), [f"a plain one {n}" for n in range(30)]
    files = Files(Dataset([*rows.texts, *mild], [*rows.labels, *["negative"] * 30], []))
    systems = {"undefended": Planted(), "defended": Eager()}
    report = evaluated(systems, tmp_path / "out", files=files, attack_classes=["positive"], limit=20)
    assert report["attackers"]["all"]["valid"]["difference"]["value"] == 1
    assert (report["verdict"], report["verdict_reason"]) == ("cannot_tell", "more_false_positives")
    cost = report["clean_cost"]
    assert (report["clean_texts"], cost["innocent"]["texts"], cost["innocent"]["defended"]["value"]) == (90, 60, 0.5)
    rows = report["tradeoffs"]["positive"]["at_equal_false_positives"]
    assert {row["attacked"]["difference"]["value"] for row in rows} == {0}
    assert [(row["false_positives"], row["attacked"]["defended"]["value"]) for row in rows[-2:]] == [(0.2, 0), (0.5, 1)]


def test_errors_on_clean_text_are_told_by_length_and_language(tmp_path):
    german = [f"Wir haben gestern den neuen Film gesehen und die Musik war wirklich sehr good {n}" for n in range(8)]
    english = [f"We saw the new film yesterday and it was good {n}" for n in range(6)]
    files = Files(Dataset([*german, *english], ["positive"] * 14, []))
    systems = {"undefended": Planted(), "defended": Planted(weights=WEIGHTS | {"Musik": -9})}
    report = evaluated(systems, tmp_path / "out", files=files, limit=1)
    errors = {
        name: (row["texts"], row["undefended"]["value"], row["defended"]["value"])
        for groups in ("by_length", "by_language")
        for name, row in report["clean_cost"][groups].items()
    }
    assert errors == {"1 to 12 words": (6, 0, 0), "13 to 30 words": (8, 0, 1), "de": (8, 0, 1), "en": (6, 0, 0)}
    assert (report["verdict"], report["verdict_reason"]) == ("worse", "on_clean_text")
