from mc2f.training.ngram_baseline import ngram_answers  # noqa: F401
