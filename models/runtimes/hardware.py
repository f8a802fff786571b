"""How many threads may compute on this machine."""

import math
import os
import sys
from functools import cache
from pathlib import Path

from threadpoolctl import threadpool_limits

_CGROUP = Path("/sys/fs/cgroup")


def compute_threads(cgroup: Path = _CGROUP) -> int:
    """As many as the CPU affinity, `OMP_NUM_THREADS` and the quota of the `cgroup` all allow.

    Libraries count the host's cores, and a container that uses as many is throttled.
    """
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    asked = os.environ.get("OMP_NUM_THREADS", "")
    if asked.isdecimal() and int(asked):
        cores = min(cores, int(asked))
    return math.ceil(min(cores, _cpu_quota(cgroup)))


def limit_threads() -> None:
    """Keep torch, if it is loaded, within `compute_threads`, and give NumPy's BLAS one thread.

    NumPy's products are small here. Its other threads would spin after each, on the cores that the encoder needs.
    """
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(min(torch.get_num_threads(), compute_threads()))
    _limit_blas()


@cache
def _limit_blas() -> None:
    threadpool_limits({"libscipy_openblas": 1, "libopenblas": 1})


def _cpu_quota(cgroup: Path) -> float:
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # cgroup v2, then v1
        if (cgroup / names[0]).exists():
            quota, period = " ".join((cgroup / name).read_text() for name in names).split()
            return math.inf if quota in {"max", "-1"} else int(quota) / int(period)
    return math.inf
