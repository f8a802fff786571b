"""python -m benchmarks.refit TRAIN CALIBRATION SYNONYMS OUT: the shipped bundle with its defence fitted anew.

It keeps the hardened weights, which take most of the time of `make bundle` and nearly all of the bundle's space.
"""

from dataclasses import replace
from pathlib import Path

import typer

from mc2f.common.kinds import BUNDLE
from mc2f.common.outputs import staged_folder
from mc2f.models.bundle.storage import Bundle, write_bundle
from mc2f.models.classifier.pretrained import load_classifier
from mc2f.tables import TableOptions, read_dataset, read_synonyms
from mc2f.training.data.inputs import Data
from mc2f.training.data.traffic import Traffic
from mc2f.training.defence.readers import reader_maker
from mc2f.training.defence.steps import Material, fit_defence
from mc2f.training.run import Run
from mc2f.training.settings import Settings

_PAIRS = 200


def main(train: Path, calibration: Path, synonyms: Path, out: Path) -> None:
    shipped = Bundle.open()
    record, trained = shipped.manifest.classifier, shipped.manifest.training
    assert trained
    settings = Settings(classifier=record.base, revision=record.revision, recipe="none", pair_count=_PAIRS)
    run = Run(settings, out, synonyms=read_synonyms(synonyms), overwrite=True)
    base = load_classifier(record.base, record.revision)
    model = replace(base, classifier=shipped.load_classifier(), labels=shipped.manifest.labels)
    training, held_out = (read_dataset([path], TableOptions(), labelled=True) for path in (train, calibration))
    data = Data(training, validation=held_out, calibration=Traffic(held_out.texts))
    splits, make_reader = data.split(data.classes_of(model.labels, {}), fpr=0.05, seed=0), reader_maker(run, model)
    model = replace(model, row_maker=model.row_maker.with_reader(make_reader(splits.training)))
    material = Material(model, splits, make_reader, trained.epochs, (train.name,), (calibration.name,))
    with staged_folder(out, BUNDLE, overwrite=True) as folder:
        checkpoints = run.checkpoints(folder, model, splits)
        fitted = fit_defence(run, material, folder, checkpoints).manifest
        assert fitted.training
        history = fitted.training.model_copy(update={"recipe": trained.recipe})
        manifest = fitted.model_copy(update={"training": history})
        write_bundle(folder, manifest, Bundle.open(folder).defence, shipped.stored_weights())
        checkpoints.clear()


if __name__ == "__main__":
    typer.run(main)
