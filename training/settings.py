"""What `mc2f train` can be told. Light to import, for the command line's sake."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from mc2f.common.errors import UserError


class Preset(StrEnum):
    """`paper` is MC²F as published: plain fine-tuning, no cleaning, and the flow's likelihood as the only signal."""

    DEFAULT = "default"
    PAPER = "paper"


class RecipeName(StrEnum):
    NONE = "none"
    SWAP = "swap"
    FINETUNE = "finetune"
    FGM = "fgm"
    FREELB = "freelb"
    FREELB_PLUS = "freelb++"
    ADA = "ada"
    FADA = "fada"
    GAT_FGM = "gat-fgm"
    GAT_FREELB_PLUS = "gat-freelb++"
    SUBSPACE = "subspace"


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
    compact: bool = False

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
        if self.compact and (self.encoder or Path(self.base).is_dir()):
            raise UserError("--compact stores changes to a --classifier on the hub; name one, or drop --compact")
        if self.learning_rate is not None and not 0 < self.learning_rate < 1:
            raise UserError("--learning-rate must lie between 0 and 1, such as 5e-5")

    @property
    def base(self) -> str:
        return self.encoder or self.classifier or ""

    @property
    def chosen_recipe(self) -> RecipeName:
        if self.recipe:
            return self.recipe
        if self.preset is Preset.PAPER:
            return RecipeName.NONE if self.classifier else RecipeName.FINETUNE
        return RecipeName.SWAP
