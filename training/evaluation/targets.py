from mc2f.training.attacks.targets import LocalTarget, Remembering  # noqa: F401
