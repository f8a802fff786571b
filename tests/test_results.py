import json
import re
import subprocess
import sys

import pytest

from benchmarks import defaults, figures
from benchmarks.results.grid import GRID, Grid
from benchmarks.results.tables import PAGE, filled
from tests import toy
from tests.running import ROOT

TOY_GRID = """
synonyms = "swaps.tsv"
data.toy = {{ train = "train.tsv", test = "test.tsv", cap = 0.15 }}
recipes.short = {{ base = "gat-freelb++", steps = 2 }}
defences.flat = {{ method = {{ flow = false, metric = false }}, fpr = 0.2 }}
[sizes.small]
seeds = [0]
epochs = 1
pairs = 20
budget = 100
encoders.main = ["{encoder}"]
cuts.toy = {{ trained = 96, attacked = 10 }}
[studies]
one = {{ data = ["toy"], recipes = ["finetune"], defences = ["none", "flat"], attacks = ["unfiltered"] }}
two = {{ data = ["toy"], recipes = ["short", "subspace"], attacks = ["unfiltered"] }}
"""
TABLE = "before\n<!-- studies: one two -->\nstale\n<!-- end -->\nafter"


def test_the_page_shows_the_committed_cells():
    assert filled(PAGE.read_text("utf-8")) == PAGE.read_text("utf-8")


@pytest.mark.parametrize("size", ["small", "full"])
def test_every_cell_of_the_grid_names_things_that_exist(size):
    grid = Grid.read(GRID)
    cells = [cell for study in grid.studies.values() for cell in grid.cells(grid.sizes[size], study)]
    assert {cell.data for cell in cells} == set(grid.data)
    assert {cell.defence for cell in cells} == {"none", *grid.defences}
    assert all(grid.variant(cell.recipe).recipe for cell in cells)


def test_a_table_gives_the_worst_case_and_the_paired_gain(tmp_path):
    (tmp_path / "grid.toml").write_text(TOY_GRID.format(encoder="model"))
    (folder := tmp_path / "small/toy/model_finetune_0").mkdir(parents=True)
    outcomes = {"none": {"live": "1000"}, "flat": {"replay": "1111", "live": "1110", "guided": "1011"}}
    for defence, modes in outcomes.items():
        modes = {mode: {"right": right, "queries": 7} for mode, right in modes.items()}
        (folder / f"unfiltered_capped_{defence}.json").write_text(
            json.dumps({"clean": 9, "tested": 10, "modes": modes})
        )
    assert filled(TABLE, tmp_path / "grid.toml").replace("\u2013", "-").splitlines()[5:] == [
        "| `finetune` | 90.0 | 25.0 [5-70] |  | 7 |",
        "| `finetune` with `flat` replay | 90.0 | 100.0 [51-100] | +75.0 ±49.0 |  |",
        "| … live |  | 75.0 [30-95] | +50.0 ±56.6 | 7 |",
        "| … worst case |  | 50.0 [15-85] | +25.0 ±49.0 |  |",
        "",
        "<!-- end -->",
        "after",
    ]


@pytest.mark.slow
def test_the_runner_measures_only_the_missing_cells(tmp_path, toy_classifier):
    (tmp_path / "grid.toml").write_text(TOY_GRID.format(encoder=toy_classifier))
    toy.write_tsv(tmp_path / "train.tsv", toy.reviews(400, seed=1))
    toy.write_tsv(tmp_path / "test.tsv", toy.reviews(40, seed=2))
    toy.write_tsv(tmp_path / "swaps.tsv", [(word, " ".join(near)) for word, near in toy.SWAPS.items()])

    def run():
        options = ["--grid", tmp_path / "grid.toml", "--work", tmp_path / "work"]
        subprocess.run([sys.executable, "-m", "benchmarks.results", tmp_path, *options], cwd=ROOT, check=True)
        return {path: (path.read_text(), path.stat().st_mtime_ns) for path in (tmp_path / "small").rglob("*.json")}

    first = run()
    assert len({json.loads(text)["classifier"] for text, _ in first.values()}) == 3
    (lost,) = (path for path in first if "flat" in path.name)
    lost.unlink()
    second = run()
    assert second.pop(lost)[0] == first.pop(lost)[0]
    assert second == first
    assert filled(TABLE, tmp_path / "grid.toml").count("\n| ") == 2 + 6


def test_the_fall_in_attacks_is_among_the_texts_that_each_system_had_right():
    measured = {
        "rows": 2000,
        "kept": 0.4,
        "cpu_seconds": 90,
        "ngrams": "1100",
        "clean": {"plain": "1110" * 25, "bundle": "1111" * 25},
        "attacked": {"plain": "ffsw" * 25, "bundle": "fsss" * 25},
    }
    cells = [cell.strip() for cell in defaults.row("toy", measured).replace("\u2212", "-").split("|")[1:-1]]
    assert cells[:4] == ["toy, 2,000 rows", "40%", "50.0", "75.0 → 100.0"]
    assert cells[5::2] == ["50 of 75 → 25 of 100", "1.5"]
    for cell, expected in (cells[4], -25), (cells[6], 100 * (1 - (1 / 4) / (2 / 3))):
        middle, low, high = map(float, re.findall(r"-?[\d.]+", cell))
        assert low < middle < high
        assert middle == pytest.approx(expected, abs=0.5)


def test_the_drawing_of_speed_shows_the_median_of_each_servers_rounds():
    rounds = {"mc2f": [30, 10, 11], "peer": [5, 7, 6]}
    loads = {"requests of 32": rounds | {"only here": [1]}, "single, 32 at once": rounds, "one text, ms": rounds}
    for axes in (drawing := figures.speed({"figures": loads})).axes:
        assert [bar.get_width() for bar in axes.patches] == [11, 6]
    assert [label.get_text() for label in drawing.axes[0].get_yticklabels()] == ["mc2f", "peer"]


def test_the_drawing_of_catches_has_a_panel_for_each_kind_of_text(tmp_path):
    systems = {"plain": [[0.05, 0.4], [0.01, 0.2]], "defended": [[0.01, 0.5], [0.05, 0.9]]}
    results = {"curves": {"padded": systems, "respelled": systems}}
    padded, _ = figures.catches(results).axes
    assert {line.get_label(): line.get_xydata().tolist() for line in padded.lines} == {
        system: sorted(points) for system, points in systems.items()
    }
    (tmp_path / "evasions.json").write_text(json.dumps(results))
    figures.main(tmp_path, tmp_path)
    assert ">respelled</text>" in (tmp_path / "catches.svg").read_text()
