"""A running `/classify`, as something to attack."""

import time
from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from email.utils import parsedate_to_datetime
from typing import Any, Self

import httpx

from mc2f.common.errors import UserError
from mc2f.models.options import TaskName
from mc2f.models.verdict import Action
from mc2f.training.attacks.goals import NO_LABEL, Reply

_TEXTS_A_REQUEST = 64
_PATIENCE_SECONDS = 600
_TIMEOUT_SECONDS = 120
_ONE_TEXTS_FAULT = {400, 413, 422, 500, 504}


class RemoteTarget:
    """The server at `url`, which gets the API `key`. The `labels` and the `task` describe one that has no `/info`."""

    def __init__(self, url: str, key: str | None, labels: Sequence[str], task: str | None = None) -> None:
        try:
            address = httpx.URL(url.rstrip("/").removesuffix("/classify"))
        except httpx.InvalidURL:
            address = httpx.URL()
        if address.scheme not in {"http", "https"} or not address.host:
            raise UserError("the URL must look like http://127.0.0.1:8000")
        self.name = str(address.copy_with(username=None, password=None))
        headers = {b"Authorization": f"Bearer {key}".encode()} if key else {}
        self._client = httpx.Client(base_url=address, headers=headers, timeout=_TIMEOUT_SECONDS)
        self.info: dict[str, Any] = {}
        response = self._send("GET", "info")
        with suppress(ValueError, TypeError):
            self.info = dict(response.json()) if response is not None and response.is_success else {}
        self.labels: tuple[str, ...] = tuple(self.info.get("labels") or labels)
        self.exclusive = (self.info.get("task") or task or TaskName.SINGLE_LABEL) == TaskName.SINGLE_LABEL
        self.defended = False
        self._fields: dict[str, str] = {}
        self._enforced = False
        self._places = {label.casefold(): place for place, label in enumerate(self.labels)}

    def ask(self, texts: Sequence[str]) -> list[Reply]:
        size = min(_TEXTS_A_REQUEST, self.info.get("limits", {}).get("texts", _TEXTS_A_REQUEST))
        return [reply for first in range(0, len(texts), size) for reply in self._classify(texts[first : first + size])]

    def post(self, texts: Sequence[str], authors: Sequence[str | None]) -> list[Reply]:
        """The replies to `texts` by these `authors`. A text that has one is sent in a request of its own."""
        if not any(authors):
            return self.ask(texts)
        return [self._classify([text], author)[0] for text, author in zip(texts, authors, strict=True)]

    def asking(self, text_format: str | None, *, enforced: bool) -> Self:
        """This server for texts in a `text_format`. If it only observes, `enforced` takes what it would have said."""
        other = copy(self)
        other._fields, other._enforced = {"format": text_format} if text_format else {}, enforced
        return other

    def _classify(self, texts: Sequence[str], author: str | None = None) -> list[Reply]:
        """A request that fails or times out is halved, until the text at fault stands alone."""
        signed = {"authors": [author] * len(texts)} if author else {}
        response = self._send("POST", "classify", {"input": list(texts), **self._fields, **signed})
        if response is None or response.status_code in _ONE_TEXTS_FAULT:
            half = len(texts) // 2
            return self._classify(texts[:half]) + self._classify(texts[half:]) if half else [Reply(None)]
        strange = []
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            items = list(map(_as_enforced, response.json()["data"])) if self._enforced else response.json()["data"]
            strange = [name for item in items for name in self._given(item) if name.casefold() not in self._places]
            strange = strange if self.exclusive else []  # the data need not speak of all of a head's several labels
            if len(items) == len(texts) and not strange:
                return list(map(self._reply, items))
        if strange:
            raise UserError(f"{self.name} gives the label {strange[0][:40]!r}, which the data lack; use --label-map")
        raise UserError(
            f"{self.name}/classify answered {response.status_code} without a label for each text; check the URL"
        )

    def _given(self, item: dict[str, Any]) -> list[str]:
        return [item["label"]] if self.exclusive else item.get("labels") or list(filter(None, [item["label"]]))

    def _reply(self, item: dict[str, Any]) -> Reply:
        found = item.get("detection") or {}
        self.defended = self.defended or bool(found)
        given = tuple(self._places[name] for name in map(str.casefold, self._given(item)) if name in self._places)
        label, probs = given[0] if given else NO_LABEL, item.get("probs") if self.exclusive or self.info else None
        if probs and "labels" not in self.info:  # the order of the classes is unknown, but the winner's place is not
            rest = sorted(probs)[-2]
            probs = [max(probs) if place == label else rest for place in range(len(self.labels))]
        likelihood, before = found.get("log_likelihood"), found.get("label_before_purification")
        return Reply(
            label,
            tuple(probs) if probs else None,
            bool(found.get("flagged")),
            found.get("p_value"),
            None if likelihood is None else likelihood - found["threshold"],
            self._places.get(before.casefold()) if before else None,
            None if self.exclusive else given,
            Action.HOLD if item.get("abstained") else item.get("action"),
        )

    def _send(self, method: str, route: str, body: object = None) -> httpx.Response | None:
        """Wait as long as the server asks while it is busy. None is a time-out."""
        give_up = time.monotonic() + _PATIENCE_SECONDS
        while True:
            try:
                response = self._client.request(method, route, json=body)
            except httpx.ReadTimeout:
                return None
            except httpx.HTTPError as error:
                raise UserError(f"cannot reach {self.name} ({error}); start it, and the same command resumes") from None
            if response.status_code in {401, 403}:
                raise UserError(f"{self.name} refuses the key; give the right one with --api-key or MC2F_API_KEY")
            if response.status_code not in {429, 502, 503}:
                return response
            wait = _retry_after(response.headers.get("retry-after", "1"))
            if time.monotonic() + wait > give_up:
                raise UserError(f"{self.name} stays busy or unready ({response.status_code}); the same command resumes")
            time.sleep(wait)


def _as_enforced(item: dict[str, Any]) -> dict[str, Any]:
    would_be = item.get("would_be")
    return item | would_be | {"label": next(iter(would_be["labels"]), None)} if would_be else item


def _retry_after(value: str) -> float:
    """The header holds seconds or a date."""
    with suppress(ValueError):
        return int(value) if value.isdecimal() else max(parsedate_to_datetime(value).timestamp() - time.time(), 0)
    return 1
