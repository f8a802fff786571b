"""What `mc2f train` and `mc2f defend` can be told. Light to import, for the command line's sake."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from mc2f.common.errors import UserError
from mc2f.models.options import TaskName
from mc2f.training.hardening.recipe_names import DEFAULT_RECIPE, NO_RECIPE, PLAIN_RECIPE, RECIPES

MAX_CLEAN_LOSS = 1.0  # points


class Preset(StrEnum):
    """`paper` is MC²F as published: plain fine-tuning, no reader, and the flow's likelihood as the only signal."""

    DEFAULT = "default"
    PAPER = "paper"


@dataclass(frozen=True)
class Settings:
    """A field left None takes the default that suits the model and the data."""

    encoder: str | None = None
    classifier: str | None = None
    revision: str | None = None
    task: TaskName | None = None
    recipe: str | None = None
    preset: Preset = Preset.DEFAULT
    label_map: Mapping[str, str] = field(default_factory=dict)
    epochs: int | None = None
    learning_rate: float | None = None
    pair_count: int | None = None
    flow_steps: int = 400
    fpr: float = 0.05
    seed: int = 0
    compact: bool = False
    max_clean_loss: float | None = None

    def __post_init__(self) -> None:
        if bool(self.encoder) == bool(self.classifier):
            raise UserError(
                "name one model: --encoder for a language model, such as sentence-transformers/all-MiniLM-L6-v2, "
                "or --classifier for a classifier that is already trained"
            )
        if self.chosen_recipe not in {NO_RECIPE, *RECIPES}:
            raise UserError(f"there is no recipe {self.recipe!r}; choose from {', '.join([*RECIPES, NO_RECIPE])}")
        if self.encoder and not self.hardens:
            raise UserError("--recipe none would leave an --encoder untrained; choose a recipe, or use --classifier")
        if self.encoder and self.revision:
            raise UserError("--revision pins a --classifier; drop it, or download that encoder and name its folder")
        if not self.hardens and (self.epochs or self.learning_rate):
            raise UserError("--epochs and --learning-rate need a recipe that trains; drop them, or choose a --recipe")
        if self.compact and (self.encoder or Path(self.base).is_dir()):
            raise UserError("--compact stores changes to a --classifier on the hub; name one, or drop --compact")
        if self.learning_rate is not None and not 0 < self.learning_rate < 1:
            raise UserError("--learning-rate must lie between 0 and 1, such as 5e-5")
        if self.max_clean_loss is not None and not self.checks_hardening:
            raise UserError(
                "--max-clean-loss limits only `defend --harden`, and `train` with its default recipe; drop it"
            )
        if self.max_clean_loss is not None and not 0 <= self.max_clean_loss <= 100:
            raise UserError("--max-clean-loss is in points of accuracy, from 0 to 100, such as 0.5")

    @property
    def checks_hardening(self) -> bool:
        """Whether hardening is kept only as far as it pays. The published recipes and preset run as published."""
        return self.chosen_recipe == DEFAULT_RECIPE and self.preset is Preset.DEFAULT

    @property
    def base(self) -> str:
        return self.encoder or self.classifier or ""

    @property
    def chosen_recipe(self) -> str:
        if self.recipe:
            return self.recipe
        if self.preset is Preset.PAPER:
            return NO_RECIPE if self.classifier else PLAIN_RECIPE
        return DEFAULT_RECIPE

    @property
    def hardens(self) -> bool:
        """Whether the classifier's weights are trained."""
        return self.chosen_recipe != NO_RECIPE
