"""What is remembered of recent texts, so as to hold probes and waves. See docs/how-it-works.md.

The `Defender` does not use it: its verdicts depend on their text alone. The server and the evaluation do.
"""

from mc2f.models.history.fingerprint import Fingerprint
from mc2f.models.history.probes_and_waves import FREE_TRIES, PROBING, WAVE, Author, History, Recognition

__all__ = ["FREE_TRIES", "PROBING", "WAVE", "Author", "Fingerprint", "History", "Recognition"]
