"""History in a server: the rules of `models.history` on its traffic, and on that of the other replicas."""

from collections.abc import Sequence

from mc2f.models.history import Fingerprint, History, Recognition
from mc2f.server.history.replication import Replication
from mc2f.server.metrics import Metrics
from mc2f.server.settings import Settings


class ServerHistory(History):
    """The history that `settings` describe. Apart from `fingerprint`, only the event loop uses it."""

    def __init__(self, settings: Settings, metrics: Metrics) -> None:
        secret = settings.history_secret.encode() if settings.history_secret else None
        super().__init__(seconds=settings.history_seconds, most_bytes=settings.history_bytes, secret=secret)
        metrics.history_bytes.set_function(lambda: self.size)
        url = settings.history_url
        self.replication = Replication(url, self, metrics, shares_secret=secret is None) if url else None

    async def recognise_among_replicas(self, texts: Sequence[Fingerprint]) -> list[Recognition]:
        """As `recognise`, after telling the other replicas of these `texts` and hearing of theirs."""
        if self.replication and texts:
            await self.replication.share(texts)
        return self.recognise(texts)
