"""The routes that judge texts. Each module is one protocol: its request, its reply, and the way between them."""

from typing import Any

from mc2f.server.api.protocols import explain, guardrails, moderations, perspective, tei, vllm
from mc2f.server.api.route import Route

ROUTES: tuple[Route[Any], ...] = (
    vllm.ROUTE,
    moderations.ROUTE,
    tei.ROUTE,
    perspective.ANALYZE,
    perspective.SUGGEST,
    guardrails.ROUTE,
    explain.ROUTE,
)
