"""The one training loop. Each step is seeded by its number, so a resumed run ends with the same weights."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor, nn

from mc2f.common.checkpoints import Checkpoints
from mc2f.common.errors import UserError
from mc2f.common.progress import progress

_WARM_UP_SHARE = 0.08


def descend(
    model: nn.Module,
    backward: Callable[[int], None],
    *,
    title: str,
    steps: int,
    learning_rate: float,
    seed: int,
    checkpoints: Checkpoints,
    boosts: Mapping[Tensor, float],
    weight_decay: float = 0.01,
) -> None:
    """AdamW with a warm-up and a linear decay. `backward(step)` leaves that step's gradients in the model, and
    `boosts` multiplies the rate of some weights.
    """
    groups = [{"params": [weight], "boost": boosts.get(weight, 1)} for weight in model.parameters()]
    optimizer = torch.optim.AdamW(groups, weight_decay=weight_decay, fused=True)
    saved = checkpoints.load(title) or {"steps": 0}
    if saved["steps"]:
        model.load_state_dict(saved["model"])
    if "optimizer" in saved:
        optimizer.load_state_dict(saved["optimizer"])
    first = saved["steps"]
    del saved
    # Until CUDA has started, seeding it records a stack trace, which takes a good part of a small model's step.
    reseed = torch.manual_seed if torch.cuda.is_initialized() else torch.default_generator.manual_seed
    with progress(title, steps, done=first) as advance:
        for step in range(first, steps):
            reseed(hash((seed, step)) % 2**32)
            backward(step)
            if not nn.utils.clip_grad_norm_(model.parameters(), 1.0).isfinite():
                raise UserError(f"{title.lower()} diverged at step {step + 1}; lower --learning-rate, or change --seed")
            share = min((step + 1) / (_WARM_UP_SHARE * steps + 1), (steps - step) / ((1 - _WARM_UP_SHARE) * steps), 1)
            for group in optimizer.param_groups:
                group["lr"] = share * learning_rate * group["boost"]
            optimizer.step()
            optimizer.zero_grad()
            if step + 1 == steps:
                checkpoints.save(title, {"steps": steps, "model": model.state_dict()})
            elif checkpoints.due:
                checkpoints.save(
                    title, {"steps": step + 1, "model": model.state_dict(), "optimizer": optimizer.state_dict()}
                )
            advance(1)
