from mc2f.training.hardening.swap.swap_recipe import SWAP, SwapRecipe  # noqa: F401
