from mc2f.training.hardening.selection.choice import Choice, choose  # noqa: F401
