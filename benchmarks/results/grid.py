"""The description of the experiments, and the cells that it comes to."""

import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict

from mc2f.training.defence.manifold import PUBLISHED, Method
from mc2f.training.evaluation.suites import Protocol
from mc2f.training.hardening.ascent import Adversarial
from mc2f.training.hardening.recipe import Recipe, Version
from mc2f.training.hardening.recipe_names import recipe_named
from mc2f.training.settings import Settings

GRID = Path(__file__).with_name("grid.toml")
UNDEFENDED = "none"


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Corpus(_Strict):
    train: Path
    test: Path
    cap: float


class Cut(_Strict):
    attacked: int
    words: int | None = None
    trained: int | None = None
    tested: int | None = None


class Variant(_Strict):
    base: str
    version: Version | None = None
    size: float | None = None
    steps: int | None = None
    longer: int = 1  # multiplies the size's epochs

    @property
    def recipe(self) -> Recipe:
        base = recipe_named(self.base)
        if not isinstance(base, Adversarial):
            return base
        ascent = replace(base.ascent, size=self.size or base.ascent.size, steps=self.steps or base.ascent.steps)
        return Adversarial(ascent, version=self.version or base.version)


class Defence(_Strict):
    method: Method = PUBLISHED
    fpr: float = Settings.fpr


class Size(_Strict):
    seeds: list[int]
    epochs: int
    learning_rate: float | None = None
    pairs: int
    budget: int
    encoders: dict[str, list[str]]
    cuts: dict[str, Cut]


class Study(_Strict):
    encoders: str = "main"
    data: list[str]
    recipes: list[str]
    defences: list[str] = [UNDEFENDED]
    attacks: list[str]
    protocol: Protocol = Protocol.CAPPED
    attacked: int | None = None
    trained: int | None = None  # fewer than the size's; only for an encoder that no other study uses


@dataclass(frozen=True)
class Cell:
    data: str
    encoder: str
    recipe: str
    seed: int
    attack: str
    defence: str
    protocol: Protocol
    attacked: int

    @property
    def path(self) -> Path:
        model = f"{self.encoder.rpartition('/')[2]}_{self.recipe}_{self.seed}"
        return Path(self.data, model, f"{self.attack}_{self.protocol}_{self.defence}.json")


class Grid(_Strict):
    synonyms: Path
    data: dict[str, Corpus]
    recipes: dict[str, Variant]
    defences: dict[str, Defence]
    sizes: dict[str, Size]
    studies: dict[str, Study]

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.model_validate(tomllib.loads(path.read_text("utf-8")))

    def variant(self, name: str) -> Variant:
        return self.recipes.get(name) or Variant(base=name)

    def cells(self, size: Size, study: Study) -> Iterator[Cell]:
        """Those that query one classifier with one attack come together, since they share most of their queries."""
        axes = study.data, size.encoders.get(study.encoders, []), study.recipes, size.seeds, study.attacks
        for (data, encoder, recipe, seed, attack), defence in product(product(*axes), study.defences):
            attacked = study.attacked or size.cuts[data].attacked
            yield Cell(data, encoder, recipe, seed, attack, defence, study.protocol, attacked)
