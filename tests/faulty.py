"""`mc2f` with faults planted in its reader, encoder and screen, each set off by a word or by a file in $FAULTS.

The words are in no toy text, since the server's check of its screen takes random texts to the encoder.
"""

import os
import threading
import time
from pathlib import Path

import numpy as np

from mc2f.cli import main
from mc2f.models.defender import Defender
from mc2f.models.runtimes.base import EncoderRuntime, tokens_of
from mc2f.models.runtimes.gpu import device
from mc2f.models.screen.read_outs import Screen

FOLDER = Path(os.environ["FAULTS"])
load, tokenize, encode = Defender.open, Defender.tokenize, EncoderRuntime.encode
estimate = Screen.estimate


def wait_while(name):
    while (FOLDER / name).exists():
        (FOLDER / f"{name}-reached").touch()
        (FOLDER / f"{name}-thread-{threading.get_ident()}").touch()
        time.sleep(0.01)


def holds(row, word):
    return any(row[at : at + len(word)] == word for at in range(len(row)))


def faulty_load(*arguments, **options):
    wait_while("hold-loading")
    defender = load(*arguments, **options)
    nan, crash, die = (defender.tokenize(word).rows[0][1:-1] for word in ("poison", "crash", "fatal"))

    def faulty_encode(self, rows):
        if threading.current_thread().name != "inference":  # a reload's checks must pass
            return encode(self, rows)
        wait_while("hold")
        time.sleep(0.05 if (FOLDER / "slow").exists() else 0)
        if (FOLDER / "lose-gpu").exists():
            device.LOST.set()
            raise RuntimeError(device.LOST_MESSAGE)
        ids = list(map(tokens_of, rows))
        if any(holds(row, die) for row in ids):
            raise SystemExit
        if any(holds(row, crash) for row in ids):
            raise RuntimeError("crash")
        poisoned = np.array([holds(row, nan) for row in ids])[:, None]
        return {name: np.where(poisoned, np.nan, values) for name, values in encode(self, rows).items()}

    def faulty_tokenize(self, text, *arguments, **options):
        wait_while("hold-reading" if self.policy.defence else "hold-undefended")
        busy_until = time.thread_time() + 0.2 * text.startswith("laborious")
        while time.thread_time() < busy_until:
            pass
        if text == "window":
            (FOLDER / "window-read").touch()
        return tokenize(self, text, *arguments, **options)

    EncoderRuntime.encode, Defender.tokenize = faulty_encode, faulty_tokenize
    return defender


def faulty_estimate(self, paused):
    logits, likelihoods = estimate(self, paused)
    return (logits * 0 - 20, likelihoods * 0 + 1000) if (FOLDER / "blind-screen").exists() else (logits, likelihoods)


Defender.open, Screen.estimate = faulty_load, faulty_estimate
main()
