"""Which short number formats this machine computes in natively. Emulated, they are slower than float32."""

import torch

from mc2f.models.classifier.families import trains_in_bfloat16
from mc2f.models.classifier.network import Classifier


def has_bfloat16(device: str) -> bool:
    if device == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return _cpu_has("avx512_bf16", "amx_bf16")


def has_amx() -> bool:
    return _cpu_has("amx_bf16")


def mixed_precision(classifier: Classifier) -> torch.autocast:
    device = classifier.word_embeddings.weight.device.type
    able = trains_in_bfloat16(classifier.encoder.backbone)
    return torch.autocast(device, torch.bfloat16, enabled=able and has_bfloat16(device))


def _cpu_has(*features: str) -> bool:
    return any(map(torch.cpu.get_capabilities().get, features))
