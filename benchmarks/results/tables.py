"""python -m benchmarks.results.tables [--size full] [--page FILE]: write the cells' figures into a page's tables.

A table stands between `<!-- studies: NAME ... -->` and `<!-- end -->`. A row appears once all its cells exist.
"""

import json
import re
import tomllib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Annotated

import numpy as np
import typer
from numpy.typing import NDArray

from benchmarks.results.grid import GRID, UNDEFENDED, Cell, Grid
from mc2f.training.evaluation.figures.shares import Json, share
from mc2f.training.evaluation.suites import LIVE, REPLAY

PAGE = GRID.with_name("README.md")
_TABLE = re.compile(r"(<!-- studies: (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)
_WORST = "worst case"
_GAIN_UNDER = "textfooler"


@dataclass(frozen=True)
class Results:
    grid: Grid
    size: str
    folder: Path
    published: Json

    def table(self, studies: Sequence[str]) -> str:
        rows: dict[tuple[str, ...], dict[str, list[Cell]]] = defaultdict(lambda: defaultdict(list))
        every = (self.grid.cells(self.grid.sizes[self.size], self.grid.studies[name]) for name in studies)
        for cell in dict.fromkeys(cell for cells in every for cell in cells):
            rows[cell.data, cell.encoder, cell.recipe, cell.defence][cell.attack].append(cell)
        attacks, sets = self.grid.studies[studies[0]].attacks, list(dict.fromkeys(key[0] for key in rows))
        lead = _GAIN_UNDER if _GAIN_UNDER in attacks else attacks[0]
        lines = [["", "Clean", *(f"`{name}`" for name in attacks), f"Gain under `{lead}`", "Queries"]]
        lines.append(["---"] * len(lines[0]))
        for key in sorted(rows, key=lambda key: sets.index(key[0])):
            if all(self._path(cell).exists() for cells in rows[key].values() for cell in cells):
                lines += self._rows(rows[key], lead, name_data=len(sets) > 1)
        return "".join(f"| {' | '.join(line)} |\n" for line in lines)

    def _rows(self, cells: dict[str, list[Cell]], lead: str, name_data: bool) -> Iterator[list[str]]:
        first, seeds = cells[lead][0], [self._read(cell) for cell in cells[lead]]
        theirs = self.published.get(first.data, {}).get(f"{first.recipe} {first.defence}", {})
        defended = first.defence != UNDEFENDED
        name = f"{first.data}, " * name_data + f"`{first.recipe}`" + f" with `{first.defence}`" * defended
        clean = f"{100 * fmean(seed['clean'] / seed['tested'] for seed in seeds):.1f}" + _beside(theirs.get("clean"))
        for mode in (REPLAY, LIVE, _WORST) if defended else (LIVE,):
            last = mode == _WORST or not defended
            figures = [
                _accuracy(self._right(each, mode)) + _beside(theirs.get(attack) if last else None)
                for attack, each in cells.items()
            ]
            queries = [
                f"{fmean(self._read(cell)['modes'][LIVE]['queries'] for cell in each):.0f}" for each in cells.values()
            ]
            yield [
                ("…" if defended and mode != REPLAY else name) + f" {mode}" * defended,
                clean if mode == REPLAY or not defended else "",
                *figures,
                self._gain(cells[lead], mode),
                ", ".join(queries) if mode == LIVE else "",
            ]

    def _gain(self, cells: Sequence[Cell], mode: str) -> str:
        """Over undefended fine-tuning on the same texts, with the normal interval of the paired differences."""
        bases = [replace(cell, recipe="finetune", defence=UNDEFENDED) for cell in cells]
        if bases == cells or not all(self._path(base).exists() for base in bases):
            return ""
        gains = 100 * (self._right(cells, mode) - self._right(bases, LIVE))
        return f"{gains.mean():+.1f} ±{1.96 * gains.std(ddof=1) / len(gains) ** 0.5:.1f}"

    def _right(self, cells: Sequence[Cell], mode: str) -> NDArray[np.float64]:
        """For each text, the share of seeds under which it stayed right."""
        by_seed = []
        for cell in cells:
            modes = self._read(cell)["modes"]
            bits = [list(map(int, modes[name]["right"])) for name in (modes if mode == _WORST else [mode])]
            by_seed.append(np.min(bits, axis=0))
        return np.array(np.mean(by_seed, axis=0))

    def _path(self, cell: Cell) -> Path:
        return self.folder / self.size / cell.path

    def _read(self, cell: Cell) -> Json:
        return dict(json.loads(self._path(cell).read_bytes()))


def _accuracy(right: NDArray[np.float64]) -> str:
    low, high = share("right", round(right.sum()), len(right))["right_interval"]
    return f"{100 * right.mean():.1f} [{100 * low:.0f}\u2013{100 * high:.0f}]"


def _beside(figure: float | None) -> str:
    return "" if figure is None else f" *{figure}*"


def filled(page: str, grid_file: Path = GRID, size: str = "small") -> str:
    published = tomllib.loads(GRID.with_name("published.toml").read_text("utf-8"))
    results = Results(Grid.read(grid_file), size, grid_file.parent, published)
    return _TABLE.sub(lambda found: f"{found[1]}\n{results.table(found[2].split())}\n{found[3]}", page)


def main(size: str = "small", page: Path = PAGE, grid_file: Annotated[Path, typer.Option("--grid")] = GRID) -> None:
    page.write_text(filled(page.read_text("utf-8"), grid_file, size), "utf-8")


if __name__ == "__main__":
    typer.run(main)
