import json

import numpy as np
import pytest
from scipy.stats import wasserstein_distance_nd

from mc2f.training.geometry import measures
from mc2f.training.geometry.study import Clouds, compare
from tests import toy
from tests.pages import assert_legible
from tests.running import run
from tests.training.evaluation.planted import with_head


def test_the_distances_agree_with_known_values():
    generator = np.random.default_rng(0)
    first, second = generator.normal(size=(2, 1500, 1))
    assert measures.mmd(first, second + 1, 1) == pytest.approx(2 * (1 - np.exp(-1 / 6)) / np.sqrt(3), abs=0.025)
    assert measures.jensen_shannon(first, second + 100, 0) == pytest.approx(1)
    assert measures.jensen_shannon(first, second, 0) < 0.01
    first, second = generator.normal(size=(2, 20, 3))
    assert measures.wasserstein(first, second) == pytest.approx(wasserstein_distance_nd(first, second))


def test_the_study_finds_the_dimension_of_a_plane_and_points_off_it():
    generator = np.random.default_rng(0)
    clean = np.pad(generator.uniform(size=(400, 2)), ((0, 0), (0, 6)))
    report = compare(
        Clouds(clean, clean[:60] + generator.normal(0, 0.2, (60, 8)), np.arange(400) // 395, np.arange(60)), "ab", 0
    )
    lid, distances = report["overall"]["lid"], report["overall"]["distances"]
    assert (lid["clean"], lid["attacked"] > 10, lid["p_value"] < 1e-6) == (pytest.approx(2, abs=0.3), True, True)
    assert distances["clean_against_attacked"]["wasserstein"] > 2 * distances["clean_against_clean"]["wasserstein"]
    assert report["by_class"]["b"]["distances"] is None


@pytest.mark.slow
def test_the_command_writes_its_page(toy_bundle, tmp_path, page):
    data = toy.write_tsv(tmp_path / "data.tsv", toy.reviews(80, seed=4))
    assert "give more texts" in run(
        "geometry", data, "--bundle", toy_bundle, "--attack", "pwws", "--limit", 5, "--out", tmp_path / "out"
    )
    assert run("geometry", data, "--bundle", toy_bundle, "--attack", "deepwordbug", "--out", tmp_path / "out") == 0
    assert json.loads((tmp_path / "out/geometry.json").read_text())["overall"]["attacked_texts"] >= 10
    assert (tmp_path / "out/geometry.html").read_text().count("<img") == 4
    page.goto((tmp_path / "out/geometry.html").as_uri())
    assert_legible(page)


@pytest.mark.slow
def test_with_a_multi_label_head_the_texts_without_a_label_are_a_class(toy_classifier, tmp_path):
    model = with_head(toy_classifier, tmp_path / "model", ("rude", "kind"), [[1, -1], [-1, 1]])
    assert run("pack", "--classifier", model, "--out", tmp_path / "bundle") == 0
    rows = [(text, "kind" if label == "positive" else "ok") for text, label in toy.reviews(60, seed=4)]
    options = "--bundle", tmp_path / "bundle", "--attack", "deepwordbug", "--runtime", "torch"
    assert run("geometry", toy.write_tsv(tmp_path / "data.tsv", rows), *options, "--out", tmp_path / "out") == 0
    classes = json.loads((tmp_path / "out/geometry.json").read_text())["by_class"]
    assert {name: row["attacked_texts"] >= 10 for name, row in classes.items()} == {"kind": True, "no label": False}
