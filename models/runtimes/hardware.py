"""What this machine offers: how many threads may compute, and whether it computes in bfloat16 natively."""

import math
from pathlib import Path

import torch

from mc2f.models.classifier.families import trains_in_bfloat16
from mc2f.models.classifier.network import Classifier

_CGROUP = Path("/sys/fs/cgroup")


def compute_threads(cgroup: Path = _CGROUP) -> int:
    """Torch's own count, which follows the CPU affinity and `OMP_NUM_THREADS`, capped by the quota of the `cgroup`.

    Libraries count the host's cores, and a container that uses as many is throttled.
    """
    return math.ceil(min(torch.get_num_threads(), _cpu_quota(cgroup)))


def _cpu_quota(cgroup: Path) -> float:
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # cgroup v2, then v1
        if (cgroup / names[0]).exists():
            quota, period = " ".join((cgroup / name).read_text() for name in names).split()
            return math.inf if quota in {"max", "-1"} else int(quota) / int(period)
    return math.inf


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
