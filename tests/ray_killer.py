"""`mc2f`, with one of its Ray actors killed as soon as the file $KILL_AFTER exists."""

import os
import signal
import threading
from contextlib import suppress
from pathlib import Path

from mc2f.cli import main
from tests.running import until


def kill_a_worker():
    until(Path(os.environ["KILL_AFTER"]).exists, 600)
    for process in Path("/proc").glob("[0-9]*"):  # the test's own process namespace
        with suppress(OSError):
            if (process / "cmdline").read_bytes().startswith(b"ray::MapWorker"):
                os.kill(int(process.name), signal.SIGKILL)
                print("killed a worker")


assert os.getpid() < 10, "run this only in a process namespace of its own"
threading.Thread(target=kill_a_worker, daemon=True).start()
main()
