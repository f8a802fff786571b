"""How many threads may compute. Libraries count the host's cores, and a container that obeys them is throttled."""

import math
from pathlib import Path

import torch

_CGROUP = Path("/sys/fs/cgroup")


def compute_threads(cgroup: Path = _CGROUP) -> int:
    """Torch's own count, which follows the CPU affinity and `OMP_NUM_THREADS`, capped by the CPU quota."""
    return math.ceil(min(torch.get_num_threads(), _cpu_quota(cgroup)))


def _cpu_quota(cgroup: Path) -> float:
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # cgroup v2, then v1
        if (cgroup / names[0]).exists():
            quota, period = " ".join((cgroup / name).read_text() for name in names).split()
            return math.inf if quota in {"max", "-1"} else int(quota) / int(period)
    return math.inf
