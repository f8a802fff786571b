"""Reading texts on several cores. The reader holds Python's lock, so threads alone would share one."""

import multiprocessing
import os
import pickle
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

from mc2f.common.errors import TextError
from mc2f.models.classifier.rows import TextRows
from mc2f.models.defender import Defender
from mc2f.models.runtimes.hardware import compute_threads
from mc2f.server.inference.verdicts import Manner
from mc2f.server.logs import log_warning

_CHUNK_CHARACTERS = 4096  # sent to a process at once; work whose caller has left goes on for at most one chunk
_LEAST_CHARACTERS = 512  # fewer are read sooner than they are sent
_MOST_BY_DEFAULT = 4

Tokenize = Callable[[str, str | None, bool], TextRows]
Read = tuple[TextRows | TextError, float]  # a text's rows or why it has none, and the processor seconds that it took

_tokenize: Tokenize  # in a reader process


class Readers:
    """Reads for a `defender` in so many `processes`, or in the caller's thread while none is running.

    By default only a model on a GPU has any: on a CPU the encoder needs the cores far more.
    """

    def __init__(self, defender: Defender, processes: int | None = 0) -> None:
        if processes is None:
            processes = min(_MOST_BY_DEFAULT, compute_threads() // 2) if defender.runtime.device == "cuda" else 0
        self.defender, self.processes = defender, processes
        self._pool: ProcessPoolExecutor | None = None
        self._starting: list[Future[int]] = []
        if processes:
            step = pickle.dumps(defender.tokenizer_step)
            self._pool = ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"), _start, (step,))
            self._starting = [self._pool.submit(os.getpid) for _ in range(processes)]

    def wait_until_started(self) -> None:
        for start in self._starting:
            start.result()

    def stop(self) -> None:
        pool, self._pool = self._pool, None
        if pool:
            pool.shutdown(wait=False)

    def read(self, texts: Sequence[str], manner: Manner) -> Iterator[Read]:
        """Read the `texts` in this `manner`, only as far as the results are asked for."""
        for chunk in _chunks(texts) if self._pool else [texts]:
            yield from self._in_a_process(chunk, manner) or _read(self.defender.tokenize, chunk, manner)

    def _in_a_process(self, texts: Sequence[str], manner: Manner) -> list[Read] | None:
        if not (pool := self._pool) or not self._starting[0].done() or sum(map(len, texts)) < _LEAST_CHARACTERS:
            return None
        try:
            return pool.submit(_read_in_process, texts, manner).result()
        except BrokenProcessPool:
            log_warning("a reader process has died, so texts are read on one core; send SIGHUP to start new ones")
            self.stop()
        except RuntimeError:
            if self._pool:  # otherwise a reload has stopped it
                raise
        return None


def _chunks(texts: Sequence[str]) -> Iterator[Sequence[str]]:
    start = size = 0
    for end, text in enumerate(texts, 1):
        size += len(text)
        if size >= _CHUNK_CHARACTERS or end == len(texts):
            yield texts[start:end]
            start, size = end, 0


def _read(tokenize: Tokenize, texts: Iterable[str], manner: Manner) -> Iterator[Read]:
    for text in texts:
        started = time.thread_time()
        try:
            item: TextRows | TextError = tokenize(text, *manner)
        except TextError as error:
            item = error.with_traceback(None)
        yield item, time.thread_time() - started


def _read_in_process(texts: Sequence[str], manner: Manner) -> list[Read]:
    return list(_read(_tokenize, texts, manner))


def _start(step: bytes) -> None:
    """A reader process ends with the server, however that ends, and not on a signal to their whole group."""
    global _tokenize

    def follow_server() -> None:
        if server := multiprocessing.parent_process():
            server.join()
            os._exit(0)

    threading.Thread(target=follow_server, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    _tokenize = pickle.loads(step)
    _tokenize("a frist text loads the l3xicon", None, False)
