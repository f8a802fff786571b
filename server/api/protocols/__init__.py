"""The routes that judge texts. Each module is one protocol: its request, its reply, and the way between them."""

from typing import Any

from mc2f.server.api.protocols import classify, detectors, explain, moderations, perspective, predict
from mc2f.server.api.route import Route

ROUTES: tuple[Route[Any], ...] = (
    classify.ROUTE,
    moderations.ROUTE,
    predict.ROUTE,
    perspective.ANALYZE,
    perspective.SUGGEST,
    detectors.ROUTE,
    explain.ROUTE,
)
