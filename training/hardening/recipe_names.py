"""The recipes by name. To add one, write a `Recipe` in a file of its own, and add a line to `RECIPES`.

The table holds names and not objects, so that the command line can list the recipes without importing torch.
"""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mc2f.training.hardening.recipe import Recipe

RECIPES = {
    "swap": "swap.swap_recipe:SWAP",
    "finetune": "finetuning:FINETUNE",
    "fgm": "ascent:FGM",
    "freelb": "ascent:FREELB",
    "freelb++": "ascent:FREELB_PLUS",
    "ada": "finetuning:ADA",
    "fada": "finetuning:FADA",
    "gat-fgm": "ascent:GAT_FGM",
    "gat-freelb++": "ascent:GAT_FREELB_PLUS",
    "dne": "dirichlet:DNE",
    "subspace": "subspace:SUBSPACE",
}
DEFAULT_RECIPE = "swap"
PLAIN_RECIPE = "finetune"
NO_RECIPE = "none"


def recipe_named(name: str) -> "Recipe":
    """The recipe that has this `name` in `RECIPES`."""
    recipe: Recipe = resolve_name(f"{__package__}.{RECIPES[name]}")
    return recipe
