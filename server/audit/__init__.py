"""The opt-in audit file: which texts it keeps, for how long, and how they are erased. See docs/operations.md."""

from mc2f.server.audit.recorder import FLUSH_SECONDS, Audit, Decision, open_audit

__all__ = ["FLUSH_SECONDS", "Audit", "Decision", "open_audit"]
