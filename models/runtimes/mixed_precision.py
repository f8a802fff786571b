"""Taking gradients in bfloat16, where that is faster."""

import torch

from mc2f.models.classifier.families import trains_in_bfloat16
from mc2f.models.classifier.network import Classifier


def has_bfloat16(device: str) -> bool:
    """Whether the `device` has it natively. Emulated, it is slower than float32."""
    if device == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return any(map(torch.cpu.get_capabilities().get, ("avx512_bf16", "amx_bf16")))


def mixed_precision(classifier: Classifier) -> torch.autocast:
    """A context that trains the `classifier` in bfloat16, if both it and its device can."""
    device = classifier.word_embeddings.weight.device.type
    able = trains_in_bfloat16(classifier.encoder.backbone)
    return torch.autocast(device, torch.bfloat16, enabled=able and has_bfloat16(device))
