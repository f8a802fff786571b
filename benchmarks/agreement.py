"""How often int8 gives the labels that float32 gives, and how far a text's scores depend on its batch."""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.traffic import texts_of
from mc2f import Defender
from mc2f.models.options import ModelSpec

_ALONE = 32


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("texts", type=Path)
    parser.add_argument("--model", help="a Hugging Face classifier, in place of the shipped bundle")
    arguments = parser.parse_args()
    texts = texts_of(arguments.texts)
    plain, quick = (
        Defender.open(ModelSpec(classifier=arguments.model, device="cpu", precision=precision, defence=False))
        for precision in ("fp32", "int8")
    )
    pairs = list(zip(plain.classify(texts), quick.classify(texts), strict=True))
    same = sum(set(exact.labels) == set(rounded.labels) for exact, rounded in pairs)
    errors = [np.abs(np.subtract(exact.probs, rounded.probs)).max() for exact, rounded in pairs]
    print(f"The same labels on {same} of {len(texts)} texts: {same / len(texts):.2%}.")
    print(f"A text's probabilities are off by {np.mean(errors):.4f} on average, and by {max(errors):.3f} at most.")
    alone = [quick.classify([text])[0].probs for text in texts[:_ALONE]]
    gap = np.abs(np.subtract(alone, [rounded.probs for _, rounded in pairs[:_ALONE]])).max()
    print(f"Alone and in a batch, they differ by at most {gap:.0e}.")


if __name__ == "__main__":
    main()
