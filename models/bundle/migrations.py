"""How what an earlier format stored becomes what today's code reads. The files on disk are never changed."""

from torch import Tensor


def signal_weights(stored: dict[str, Tensor], format_version: int) -> dict[str, Tensor]:
    """The `stored` weights, each under its signal's name. Format 1 called the only signal with weights "probe"."""
    if format_version > 1:
        return stored
    return {key.replace("probe.", "suspect_wording."): weight for key, weight in stored.items()}
