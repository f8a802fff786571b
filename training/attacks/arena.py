from mc2f.training.attacks.search_space import Attack  # noqa: F401
