"""Progress of long work, with a time estimate, on standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

_console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
_SECONDS_BETWEEN_LINES = 15

Advance = Callable[[int], None]


def say(message: str) -> None:
    _console.print(message)


@contextmanager
def waiting(title: str) -> Iterator[None]:
    """On a terminal, show the `title` of work that has no units to count, with its time so far, until it ends."""
    console = Console(file=sys.stderr)  # bound now, since the work may silence standard error
    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    if not console.is_terminal:
        yield
        return
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as spinner:
        spinner.add_task(title, total=None)
        yield


@contextmanager
def progress(title: str, total: int | None, *, done: int = 0) -> Iterator[Advance]:
    """Yield a function that counts finished units: a bar on a terminal, an occasional line in a log."""
    with Progress(
        *Progress.get_default_columns(), MofNCompleteColumn(), console=_console, disable=not _console.is_terminal
    ) as bar:
        task_id = bar.add_task(title, total=total, completed=done)
        (task,) = bar.tasks
        started = printed = time.monotonic()

        def advance(units: int) -> None:
            nonlocal printed
            bar.advance(task_id, units)
            now, count = time.monotonic(), int(task.completed)
            if bar.disable and count > done and now - printed >= _SECONDS_BETWEEN_LINES:
                printed = now
                left = timedelta(seconds=round((now - started) * max((total or 0) - count, 0) / (count - done)))
                say(f"{title}: {count}" if total is None else f"{title}: {count}/{total}, about {left} left")

        yield advance
