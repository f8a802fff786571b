"""Which short number formats this machine computes in natively. Emulated, they are slower than float32."""

import torch


def has_bfloat16(device: str) -> bool:
    if device == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return _cpu_has("avx512_bf16", "amx_bf16")


def has_int8_dot_product() -> bool:
    return _cpu_has("avx512_vnni", "avx_vnni")


def mixed_precision(device: str) -> torch.autocast:
    return torch.autocast(device, torch.bfloat16, enabled=has_bfloat16(device))


def _cpu_has(*features: str) -> bool:
    return any(map(torch.cpu.get_capabilities().get, features))
