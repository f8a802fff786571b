"""The reader: what a person would read in a text, whatever was done to disguise it (docs/how-it-works.md)."""

from mc2f.models.options import Terms
from mc2f.models.reader.evidence import EVIDENCE
from mc2f.models.reader.lexicon import Lexicon
from mc2f.models.reader.reading import READER_VERSION, Reader, Reading
from mc2f.models.reader.span_kinds import UNUSUAL

__all__ = ["EVIDENCE", "READER_VERSION", "UNUSUAL", "Lexicon", "Reader", "Reading", "Terms"]
