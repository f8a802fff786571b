"""The classifiers and bundles that cells measure. Each is made once, resumably, and kept in the work folder."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import torch

from benchmarks.results.grid import UNDEFENDED, Cut, Grid, Size
from mc2f.common.checkpoints import Checkpoints, digest
from mc2f.models.classifier.pretrained import Pretrained, load_encoder
from mc2f.models.defender import Defender
from mc2f.models.policy import Policy
from mc2f.models.runtimes import Backend, Weights, open_runtime, resolve_backend
from mc2f.tables import Dataset, TableOptions, read_dataset
from mc2f.training.data.labels import examples_of, new_classes
from mc2f.training.data.splits import Example, Labelled, Splits, distinct, interleaved, make_splits
from mc2f.training.defence.steps import Material, fit_defence
from mc2f.training.pipeline import harden
from mc2f.training.run import Run
from mc2f.training.settings import Preset, Settings
from mc2f.training.shared_runtime import SharedRuntime


@dataclass(frozen=True)
class Texts:
    """The test texts come in one order for every seed, so that all cells attack the same ones."""

    labels: tuple[str, ...]
    source: str
    synonyms: Mapping[str, Sequence[str]]
    splits: Splits
    test: list[Example]


def read_texts(train: Path, test: Path, cut: Cut, synonyms: Mapping[str, Sequence[str]], seed: int) -> Texts:
    labelled, held_out = (read_dataset([path], TableOptions(), labelled=True) for path in (train, test))
    classes = new_classes(labelled.labels or [], {})

    def short(dataset: Dataset) -> list[Example]:
        return [each for each in examples_of(dataset, classes) if not cut.words or len(each.text.split()) <= cut.words]

    tests = interleaved(distinct(short(held_out)), 0)[: cut.tested]
    examples, unseen = ([Labelled(text, (label,)) for text, label in part] for part in (short(labelled), tests))
    splits = make_splits(examples, unseen, None, fpr=Settings.fpr, seed=seed)
    splits = replace(splits, training=splits.training[: cut.trained])
    return Texts(classes.names, train.name, synonyms, splits, tests)


@dataclass(frozen=True)
class Subject:
    """One classifier. No reader stands in front of it, whatever the recipe, so that recipes alone are compared."""

    grid: Grid
    size: Size
    texts: Texts
    encoder: str
    recipe: str
    seed: int
    work: Path

    def defender(self, defence: str) -> Defender:
        if defence == UNDEFENDED:
            return self._bare
        chosen = self.grid.defences[defence]
        folder = self._folder / f"{self.recipe}_{defence}_{digest((self._bare.fingerprint, chosen))}"
        if not (folder / "manifest.json").exists():
            folder.mkdir(exist_ok=True)
            run = Run(replace(self._settings, fpr=chosen.fpr), folder, synonyms=self.texts.synonyms)
            sources = (self.texts.source,)
            material = Material(self._model, self.texts.splits, lambda _: None, self._epochs, sources, sources)
            fit_defence(run, material, folder, self._checkpoints.within(self._bare.fingerprint), method=chosen.method)
        return replace(Defender.load(folder), runtime=self._bare.runtime)

    @property
    def training_seconds(self) -> float:
        """CPU time of the run that finished the training. It covers the pairs only if that run made them."""
        return float((self._folder / f"{self.recipe}.seconds").read_text())

    @property
    def _epochs(self) -> int:
        return self.size.epochs * self.grid.variant(self.recipe).longer

    @cached_property
    def _settings(self) -> Settings:
        return Settings(
            encoder=self.encoder,
            recipe=self.grid.variant(self.recipe).base,
            preset=Preset.PAPER,
            epochs=self._epochs,
            learning_rate=self.size.learning_rate,
            pair_count=self.size.pairs,
            seed=self.seed,
        )

    @cached_property
    def _folder(self) -> Path:
        settings = replace(self._settings, recipe=None)
        return self.work / digest((self.texts.splits.training, self.texts.splits.calibration, settings))

    @cached_property
    def _checkpoints(self) -> Checkpoints:
        return Checkpoints(self._folder, "shared")

    @cached_property
    def _model(self) -> Pretrained:
        torch.manual_seed(self.seed)
        model, examples = load_encoder(self.encoder, self.texts.labels), self.texts.splits.training
        model.classifier.to(resolve_backend(Backend()).device)
        started = time.process_time()
        run = Run(self._settings, self._folder, synonyms=self.texts.synonyms)
        harden(run, model, examples, self._checkpoints, self.grid.variant(self.recipe).recipe)
        if not (timing := self._folder / f"{self.recipe}.seconds").exists():
            timing.write_text(f"{time.process_time() - started:.0f}")
        return model

    @cached_property
    def _bare(self) -> Defender:
        row_maker = self._model.row_maker
        weights = Weights.of(self._model.classifier, row_maker)
        runtime = SharedRuntime(open_runtime(weights, Backend()))
        return Defender(
            self.recipe, weights.fingerprint[:12], self.texts.labels, row_maker, runtime, None, Policy(False)
        )
