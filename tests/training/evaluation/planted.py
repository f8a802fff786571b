"""Made-up systems whose robustness is known, and a way to evaluate them."""

import math

import torch
from transformers import AutoModelForSequenceClassification

from mc2f.models.runtimes import Backend
from mc2f.tables import Dataset
from mc2f.training.attacks.candidates.masked import MaskedWords
from mc2f.training.attacks.catalogue import catalogue
from mc2f.training.attacks.constraints import Similarity
from mc2f.training.attacks.goals import Reply
from mc2f.training.attacks.meaning.judge import Judge
from mc2f.training.evaluation.design import Design, Files
from mc2f.training.evaluation.gate import Gate
from mc2f.training.evaluation.procedure import evaluate
from mc2f.training.evaluation.subject import Subject
from tests import toy

# Each text needs two of its words swapped, so a search that cannot see the first swap's effect gets nowhere.
TABLE = {"good": ["fine", "so-so"], "great": ["grand", "okay"], "bad": ["poor", "flawed"], "awful": ["dire", "weak"]}
WEIGHTS = {"good": 2, "fine": 2, "great": 2, "grand": 2, "so-so": -0.5, "okay": -0.5}
WEIGHTS |= {"bad": -2, "poor": -2, "awful": -2, "dire": -2, "flawed": 0.5, "weak": 0.5}
STURDY = WEIGHTS | {"so-so": 1, "okay": 1, "flawed": -1, "weak": -1}
PAIRS = (("bad", "awful"), ("good", "great"))


def data(count=30):
    texts = [f"it was {PAIRS[n % 2][0]} and it was {PAIRS[n % 2][1]} {n}" for n in range(count)]
    return Dataset(texts, [toy.LABELS[n % 2] for n in range(count)], [])


class Planted:
    """A classifier that adds up the `weights` of words. A fake defence may `distort` its scores or flag every text."""

    def __init__(self, distort=lambda prob: prob, flagged=False, weights=WEIGHTS):
        self.distort, self.flagged, self.weights = distort, flagged, weights

    def ask(self, texts):
        scores = [sum(self.weights.get(word, 0) for word in text.split()) for text in texts]
        probs = [self.distort(1 / (1 + math.exp(-5 * score))) for score in scores]
        return [Reply(int(score > 0), (1 - p, p), self.flagged, 0.5) for score, p in zip(scores, probs, strict=True)]


def evaluated(systems, out, *, files=None, judge=None, gate=None, about=None, **design):
    attacks = catalogue(TABLE, MaskedWords("", "cpu"), Similarity("", Backend()))
    subject, design = Subject(toy.LABELS, systems, about or {}), Design(**{"attacks": ["unfiltered"]} | design)
    return evaluate(subject, files or Files(data()), attacks, judge or Judge(), design, gate or Gate(), out)


def with_head(source, folder, labels, mixes):
    """The toy classifier with a sigmoid for each label, whose logit is a mix of the two that it had."""
    model = AutoModelForSequenceClassification.from_pretrained(source)
    old, mixes = model.classifier, torch.tensor(mixes, dtype=torch.float32)
    model.classifier = torch.nn.Linear(old.in_features, len(labels))
    model.classifier.load_state_dict({"weight": mixes @ old.weight, "bias": mixes @ old.bias})
    model.config.id2label, model.config.label2id = dict(enumerate(labels)), None
    model.config.problem_type = "multi_label_classification"
    model.save_pretrained(folder)
    toy.tokenizer().save_pretrained(folder)
    return folder
