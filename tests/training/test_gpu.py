"""The offline commands on a pretended GPU, and again on a real one under `make gpu`."""

import pytest
import torch

from mc2f import Defender
from mc2f.models.classifier.pretrained import load_classifier
from mc2f.training.attacks.adaptive import Gradients, Route
from mc2f.training.attacks.meaning.entailment import Entailment
from mc2f.training.hardening import trainer
from mc2f.training.hardening.recipe_names import DEFAULT_RECIPE
from tests import toy
from tests.running import run

pytestmark = pytest.mark.slow


@pytest.fixture
def files(tmp_path):
    (tmp_path / "swaps.tsv").write_text("".join(f"{word}\t{' '.join(near)}\n" for word, near in toy.SWAPS.items()))
    data = toy.write_tsv(tmp_path / "data.tsv", toy.reviews(300, seed=21))
    return data, "--synonyms", tmp_path / "swaps.tsv", "--out", tmp_path / "out"


@pytest.mark.parametrize(
    ("recipe", "precision", "calibrated"),
    [(DEFAULT_RECIPE, "auto", "fp16"), ("gat-fgm", "int8", "int8"), ("subspace", "fp32", "fp32")],
)
def test_a_bundle_is_trained_on_the_gpu(files, toy_classifier, gpu, recipe, precision, calibrated, monkeypatch):
    devices, descend = set(), trainer.descend

    def watched(model, *arguments, **options):
        devices.update(weight.device.type for weight in model.parameters())
        descend(model, *arguments, **options)

    monkeypatch.setattr(trainer, "descend", watched)
    options = "--recipe", recipe, "--precision", precision, "--epochs", 1, "--flow-steps", 3, "--fpr", 0.1
    assert run("train", *files, "--classifier", toy_classifier, *options) == 0
    trained = Defender.load(files[-1], device="cpu")
    assert (devices, trained.bundle.manifest.calibration.precision) == ({"cuda"}, calibrated)
    assert trained.classify(["a good film"])[0].label == "positive"


def test_a_training_step_fails_if_its_batch_stays_on_the_cpu(toy_classifier, fake_gpu):
    classifier, ids = load_classifier(str(toy_classifier)).classifier.to("cuda"), torch.ones(2, 5, dtype=torch.long)
    rows, targets = (ids.cuda(), ids.cuda()), torch.tensor([0, 1])
    next(trainer.clean_loss(classifier, trainer.Batch(rows, rows, targets.cuda()))).backward()
    assert classifier.word_embeddings.weight.grad.is_cuda
    with pytest.raises(RuntimeError, match="same device"):
        next(trainer.clean_loss(classifier, trainer.Batch(rows, rows, targets)))


@pytest.mark.parametrize("route", Route)
def test_a_gradient_passes_from_the_defence_on_the_cpu_to_the_encoder(toy_bundle, unlikely, gpu, route):
    def slopes(device):
        defender = Defender.load(toy_bundle, device=device, runtime="torch", precision="fp32")
        text = next(text for text in unlikely if defender.classify([text])[0].detection.purified)
        box = Gradients(defender, defender.bundle.weights.load).box(route, text)
        return box.gradients([text], [1])[0][0].flatten()

    found = slopes("cuda")
    assert (found.is_cuda, torch.cosine_similarity(found.cpu(), slopes("cpu"), dim=0) > 0.9) == (True, True)


def test_the_judge_scores_as_on_the_cpu(tmp_path, gpu):
    folder = str(toy.save_model(tmp_path, labels=("entailment", "neutral", "contradiction"), initializer_range=0.2))
    pairs = [("a good film", "a great film"), ("the story was dull and weak", "the plot")]
    assert Entailment(folder, "cuda")(pairs) == pytest.approx(Entailment(folder, "cpu")(pairs), abs=0.02)
