"""`mc2f` on a Ray cluster with faults, which the environment chooses.

KILL_AFTER: kill an actor once this file exists. KILL_ALWAYS: also kill each one that takes its place.
PRETEND_GPUS: the cluster that `mc2f` starts counts this many GPUs.
"""

import os
import signal
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from mc2f.cli import main
from tests.running import until


def kill_an_actor():
    for process in Path("/proc").glob("[0-9]*"):  # the test's own process namespace
        with suppress(OSError):
            title = (process / "cmdline").read_bytes()
            if title.startswith(b"ray::MapWorker") and b".submit" in title:  # it is at work on a chunk
                os.kill(int(process.name), signal.SIGKILL)
                print("killed a worker")
                return True
    return False


def kill():
    until(Path(os.environ["KILL_AFTER"]).exists, 600)
    until(kill_an_actor, 600)
    while os.environ.get("KILL_ALWAYS"):
        time.sleep(0.2)
        kill_an_actor()


assert os.getpid() < 10, "run this only in a process namespace of its own"
if os.environ.get("KILL_AFTER"):
    threading.Thread(target=kill, daemon=True).start()
if os.environ.get("PRETEND_GPUS"):
    import ray  # only here: Ray reads its settings on import, and mc2f sets some first

    ray.init = partial(ray.init, num_gpus=int(os.environ["PRETEND_GPUS"]), num_cpus=2)
main()
