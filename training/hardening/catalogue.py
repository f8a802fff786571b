from mc2f.training.hardening.recipe_names import DEFAULT_RECIPE, NO_RECIPE, PLAIN_RECIPE, RECIPES, recipe_named  # noqa: F401
