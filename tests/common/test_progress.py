import io
import sys
from contextlib import redirect_stderr

import pytest

from mc2f.common.progress import waiting
from tests.running import until


@pytest.mark.parametrize("terminal", [True, False])
def test_waiting_shows_on_a_terminal_alone_even_while_the_work_is_silenced(terminal, monkeypatch):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setenv("TERM", "xterm")
    with waiting("Loading [x]"), redirect_stderr(io.StringIO()):
        until(lambda: not terminal or screen.getvalue().count("Loading [x]") > 2, 10)
    assert bool(screen.getvalue()) == terminal
