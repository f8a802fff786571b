from mc2f.training.attacks.candidates.word_swaps import Synonyms  # noqa: F401
