from mc2f.training.hardening.selection.trials import Trials, unseen_swaps  # noqa: F401
