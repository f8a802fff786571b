"""python -m benchmarks.spam_model SMS YOUTUBE OUT: a spam classifier and its traffic, as a user would bring them.

OUT gets a fine-tuned DistilBERT in `model`, other texts for `mc2f defend` in `traffic.jsonl`, and further text messages
to measure on in `test.jsonl`.
"""

import json
import random
from pathlib import Path

import torch
import typer
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from mc2f.tables import TableOptions, read_dataset

_BASE, _LABELS = "distilbert/distilbert-base-uncased", ("ham", "spam")
_TRAINING_TEXTS, _TEST_TEXTS, _BATCH = 1200, 1200, 16


def main(sms: Path, youtube: Path, out: Path) -> None:
    torch.manual_seed(0)
    generator, sets = random.Random(0), []
    for path, encoding in (sms, "cp1252"), (youtube, None):
        data = read_dataset([path], TableOptions(encoding=encoding), labelled=True)
        rows = list(dict(zip(data.texts, data.labels, strict=True)).items())
        sets.append(generator.sample(rows, len(rows)))
    test, others = sets[0][:_TEST_TEXTS], [*sets[0][_TEST_TEXTS:], *sets[1]]
    generator.shuffle(others)
    words = AutoTokenizer.from_pretrained(_BASE)
    model = AutoModelForSequenceClassification.from_pretrained(_BASE, id2label=dict(enumerate(_LABELS))).train()
    optimizer = torch.optim.AdamW(model.parameters(), 5e-5, fused=True)
    for first in range(0, _TRAINING_TEXTS, _BATCH):
        texts, labels = zip(*others[first : first + _BATCH], strict=True)
        inputs = words(list(texts), padding=True, truncation=True, max_length=48, return_tensors="pt")
        model(**inputs, labels=torch.tensor(list(map(_LABELS.index, labels)))).loss.backward()
        optimizer.param_groups[0]["lr"] = 5e-5 * (1 - first / _TRAINING_TEXTS)
        optimizer.step()
        optimizer.zero_grad()
    model.save_pretrained(out / "model")
    words.save_pretrained(out / "model")
    for name, rows in {"traffic": others[_TRAINING_TEXTS:], "test": test}.items():
        lines = (json.dumps({"text": text, "label": label}) + "\n" for text, label in rows)
        (out / f"{name}.jsonl").write_text("".join(lines))


if __name__ == "__main__":
    typer.run(main)
