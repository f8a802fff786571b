"""TextAttack's DeepWordBug: `textattack_peer.py DATA.tsv [URL]`. Runs in the peer's own environment.

Without a URL it attacks the base model in this process; with one, a running `mc2f serve`.
"""

import json
import sys
import time
from pathlib import Path

import requests
import transformers
from textattack.attack_recipes import DeepWordBugGao2018
from textattack.attack_results import FailedAttackResult
from textattack.models.wrappers import HuggingFaceModelWrapper, ModelWrapper
from textattack.shared.utils import set_seed

MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


class Server(ModelWrapper):
    def __init__(self, url):
        self.model = url

    def __call__(self, texts):
        response = requests.post(f"{self.model}/classify", json={"input": texts}, timeout=120)
        response.raise_for_status()
        return [item["probs"] for item in response.json()["data"]]


def main():
    rows = [line.split("\t") for line in Path(sys.argv[1]).read_text("utf-8").splitlines()[1:]]
    if len(sys.argv) > 2:
        wrapper, labels = Server(sys.argv[2]), requests.get(f"{sys.argv[2]}/info", timeout=10).json()["labels"]
    else:
        model = transformers.AutoModelForSequenceClassification.from_pretrained(MODEL)
        wrapper = HuggingFaceModelWrapper(model, transformers.AutoTokenizer.from_pretrained(MODEL))
        wrapper.tokenizer.model_max_length = 80  # it pads every text to this length, which is 512 unless it is set
        labels = ["negative", "positive"]
    set_seed(0)
    attack, started = DeepWordBugGao2018.build(wrapper), time.perf_counter()
    results = [attack.attack(text, labels.index(label)) for text, label in rows]
    figures = {
        "accuracy": sum(isinstance(result, FailedAttackResult) for result in results) / len(rows),
        "queries": sum(result.num_queries for result in results) / len(rows),
        "texts_a_minute": 60 * len(rows) / (time.perf_counter() - started),
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
