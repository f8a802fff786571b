"""python -m benchmarks.results DATA [--size full] [--study NAME]: measure the cells that are missing."""

import json
import os
from functools import lru_cache
from pathlib import Path
from typing import Annotated

import typer

os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")

from benchmarks.results.grid import GRID, Grid
from benchmarks.results.measuring import measure
from benchmarks.results.subjects import Subject, Texts, read_texts
from mc2f.cli.flags.attack import MASKED_LM, SENTENCE_ENCODER, open_attacks
from mc2f.common.outputs import write_whole
from mc2f.common.progress import say
from mc2f.models.options import Device, Runtime
from mc2f.tables import read_synonyms


def main(
    data: Annotated[Path, typer.Argument(help="Folder with the files that the grid names.")],
    size: str = "small",
    study: Annotated[list[str] | None, typer.Option(help="Run only this study. Repeatable.")] = None,
    grid_file: Annotated[Path, typer.Option("--grid", help="Results go beside it.")] = GRID,
    work: Annotated[Path, typer.Option(help="Folder for the trained models.")] = Path("bundles/results"),
) -> None:
    grid = Grid.read(grid_file)
    scale, synonyms = grid.sizes[size], read_synonyms(data / grid.synonyms)
    attacks = open_attacks(synonyms, MASKED_LM, SENTENCE_ENCODER, Device.AUTO, Runtime.AUTO)

    @lru_cache(maxsize=3)
    def texts(name: str, seed: int, trained: int | None) -> Texts:
        corpus, cut = grid.data[name], scale.cuts[name]
        cut = cut.model_copy(update={"trained": trained or cut.trained})
        return read_texts(data / corpus.train, data / corpus.test, cut, synonyms, seed)

    @lru_cache(maxsize=1)
    def subject(name: str, encoder: str, recipe: str, seed: int, trained: int | None) -> Subject:
        return Subject(grid, scale, texts(name, seed, trained), encoder, recipe, seed, work)

    for name in study or grid.studies:
        for cell in grid.cells(scale, grid.studies[name]):
            if not (path := grid_file.parent / size / cell.path).exists():
                say(f"Cell {cell.path}")
                measured = subject(cell.data, cell.encoder, cell.recipe, cell.seed, grid.studies[name].trained)
                figures = measure(cell, measured, attacks)
                write_whole(path, json.dumps(figures, indent=1) + "\n")


typer.run(main)
