from mc2f.training.hardening.selection.foreign import innocent_labels  # noqa: F401
