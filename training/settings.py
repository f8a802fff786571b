"""What `mc2f train` can be told. Light to import, for the command line's sake."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from mc2f.models.errors import UserError


class Preset(StrEnum):
    """`paper` is MC²F as published: plain fine-tuning, and the flow's likelihood as the only signal."""

    DEFAULT = "default"
    PAPER = "paper"


class RecipeName(StrEnum):
    NONE = "none"
    FINETUNE = "finetune"


@dataclass(frozen=True)
class Settings:
    """A field left None takes the default that suits the model and the data."""

    encoder: str | None = None
    classifier: str | None = None
    recipe: RecipeName | None = None
    preset: Preset = Preset.DEFAULT
    label_map: Mapping[str, str] = field(default_factory=dict)
    epochs: int | None = None
    learning_rate: float | None = None
    counterparts: int | None = None
    flow_steps: int = 400
    fpr: float = 0.05
    seed: int = 0

    def __post_init__(self) -> None:
        if bool(self.encoder) == bool(self.classifier):
            raise UserError(
                "name one model: --encoder for a language model, such as sentence-transformers/all-MiniLM-L6-v2, "
                "or --classifier for a classifier that is already trained"
            )
        if self.encoder and self.recipe is RecipeName.NONE:
            raise UserError("--recipe none would leave an --encoder untrained; choose a recipe, or use --classifier")
        if self.chosen_recipe is RecipeName.NONE and (self.epochs or self.learning_rate):
            raise UserError("--epochs and --learning-rate need a recipe that trains; drop them, or choose a --recipe")
        if self.learning_rate is not None and not 0 < self.learning_rate < 1:
            raise UserError("--learning-rate must lie between 0 and 1, such as 5e-5")

    @property
    def base(self) -> str:
        return self.encoder or self.classifier or ""

    @property
    def chosen_recipe(self) -> RecipeName:
        if self.recipe:
            return self.recipe
        return RecipeName.NONE if self.classifier and self.preset is Preset.PAPER else RecipeName.FINETUNE
