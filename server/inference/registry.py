"""The models that a server holds, and the thread that loads them and loads them again when their files change."""

import ctypes
import gc
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import NamedTuple

from mc2f.common.errors import EncoderError, UserError
from mc2f.models.options import ModelSpec
from mc2f.models.runtimes.gpu.device import release_memory
from mc2f.server.config import ModelEntry, read_config
from mc2f.server.inference.served_model import ServedModel, Version, without_policy
from mc2f.server.inference.sharing import Share
from mc2f.server.inference.watching import Watcher, checksum
from mc2f.server.inference.worker import IDLE_SECONDS
from mc2f.server.keys import Keys
from mc2f.server.logs import log, log_error, log_failure
from mc2f.server.metrics import Metrics
from mc2f.server.settings import Settings


class _Source(NamedTuple):
    """What a version was made from: its config `entry`, and the checksum of its `terms`."""

    entry: ModelEntry
    terms: bytes


class Registry:
    """`models` is empty until all are loaded and warm. It is replaced and never changed, so any thread may read it.

    Without a config file there is one model, which `spec` describes. With one, `spec` holds the defaults.
    `default` names the model that answers a request which names none.
    """

    def __init__(self, spec: ModelSpec, keys: Keys, settings: Settings, metrics: Metrics) -> None:
        self.models: dict[str, ServedModel] = {}
        self.default = ""
        self._spec, self._keys, self._settings, self._metrics = spec, keys, settings, metrics
        self._entries = {"": ModelEntry(spec)}
        self._loaded_from: dict[str, _Source] = {}
        self._commits: dict[tuple[str, str | None], str | None] = {}
        self._watcher = Watcher()
        self._failing: set[tuple[str, str]] = set()
        self._asked = self._stopping = self._has_garbage = False
        self._thread = threading.Thread()

    def start(self, on_ready: Callable[[], None], on_error: Callable[[Exception], None]) -> None:
        """Load all models in the background and call `on_ready`, or give `on_error` the cause if one cannot be."""

        def run() -> None:
            try:
                self._load_all()
            except Exception as error:
                return on_error(error)
            on_ready()
            return self._watch()

        self._thread = threading.Thread(target=run, name="loader", daemon=True)
        self._thread.start()

    def ask_for_reload(self) -> None:
        """Have everything loaded again, changed or not. A signal handler may call this."""
        self._asked = True
        self._watcher.wake()

    def stop(self) -> None:
        self._stopping = True
        self._watcher.wake()
        self._thread.join(timeout=10 if self.models else 0)
        for model in self.models.values():
            model.stop()

    def _load_all(self) -> None:
        self._read_keys()
        self._read_config()
        models = {}
        for name, entry in self._entries.items():
            try:
                models[name] = self._served(name, self._load(name, self._source(entry)))
            except UserError as error:
                raise (UserError(f"model {name}: {error}") if name else error) from None
            self._metrics.reloaded("model", name, "")
        _return_memory()
        self.default, self.models = next(iter(models)), models

    def _watch(self) -> None:
        while True:
            self._watcher.wait()
            if self._stopping:
                return
            everything, self._asked = self._asked, False
            self._reload(everything)

    def _reload(self, everything: bool) -> None:
        """A part that fails holds no other back. A model or the config file then stays as it was."""
        self._watcher.clear()
        with self._attempt("keys"):
            self._read_keys()
        with self._attempt("config"):
            self._read_config()
        for name, entry in self._entries.items():
            with self._attempt("model", name):
                self._update(name, self._source(entry), everything)
        for _, name in [each for each in self._failing if each[0] == "model" and each[1] not in self._entries]:
            self._failing.remove(("model", name))
            self._metrics.reloaded("model", name, "")
        if self._entries.keys() <= self.models.keys():  # so a model that was renamed stays until its successor runs
            # The callers of a default model that has been removed must not get another's labels unawares.
            if everything or self.default in self._entries:
                self.default = next(iter(self._entries))
            self._keep_only_listed()
        if self._has_garbage:
            self._has_garbage = False
            gc.unfreeze()
            _return_memory()
        named = {(entry.spec.classifier, entry.spec.revision) for entry in self._entries.values()}
        self._commits = {key: commit for key, commit in self._commits.items() if key in named}
        self._metrics.reloads.labels("failure" if self._failing else "success").inc()

    @contextmanager
    def _attempt(self, part: str, name: str = "") -> Iterator[None]:
        cause = ""
        try:
            yield
        except (UserError, EncoderError, OSError) as error:
            cause = str(error) or type(error).__name__
        except Exception as error:
            cause = f"{type(error).__name__}; see the failure line in the log"
            log_failure(error)
        if cause:
            log_error("reload_failed", part=part, **({"model": name} if name else {}), cause=cause)
        (self._failing.add if cause else self._failing.discard)((part, name))
        self._metrics.reloaded(part, name, cause)

    def _read_keys(self) -> None:
        if (file := self._keys.file) and not file.is_fifo():  # a pipe can be read only once
            self._watcher.add(file)
            self._keys.read()

    def _read_config(self) -> None:
        if file := self._settings.config:
            self._watcher.add(file)
            self._entries = read_config(file, self._spec)

    def _source(self, entry: ModelEntry) -> _Source:
        """Also watches the terms. Their content counts, since Kubernetes replaces all files when one changes."""
        if isinstance(terms := entry.spec.terms, Path):
            self._watcher.add(terms)
        return _Source(
            replace(entry, spec=self._pinned(entry.spec)), checksum(terms) if isinstance(terms, Path) else b""
        )

    def _pinned(self, spec: ModelSpec) -> ModelSpec:
        """A `spec` with the commit that its revision named at first, so that no reload follows a branch that moves."""
        if not spec.classifier:
            return spec
        if (named := (spec.classifier, spec.revision)) not in self._commits:
            from mc2f.models.classifier.hub import pinned_revision  # it brings in the hub's client

            self._commits[named] = pinned_revision(*named)
        return replace(spec, revision=self._commits[named])

    def _update(self, name: str, new: _Source, everything: bool) -> None:
        old = None if everything else self._loaded_from.get(name)
        if not old or (old.terms, without_policy(old.entry.spec)) != (new.terms, without_policy(new.entry.spec)):
            self._has_garbage = True
            only_terms = old is not None and without_policy(old.entry.spec) == without_policy(new.entry.spec)
            self._replace(name, self._load(name, new, self.models[name].version if only_terms else None))
        elif old != new:
            model = self.models[name]
            model.install(model.version.with_policy_of(new.entry, self._settings))
            self._loaded_from[name] = new
            log("policy_changed", model=model.version.id, **asdict(model.version.defender.policy))

    def _load(self, name: str, source: _Source, same_as: Version | None = None) -> Version:
        """The version that a `source` describes. New terms must leave the model the `same_as` it was."""
        version = Version.load(name, source.entry, self._settings)
        if same_as and version.defender.fingerprint != same_as.defender.fingerprint:
            version.readers.stop()
            raise UserError("the model's own files have changed as well as its terms; send SIGHUP to load both")
        self._loaded_from[name] = source
        runtime = version.defender.runtime
        backend = {"runtime": runtime.name, "device": runtime.device, "precision": runtime.precision}
        log("loaded", model=version.id, revision=version.spec.revision, harmful=version.defender.harmful, **backend)
        return version

    def _served(self, name: str, version: Version) -> ServedModel:
        return ServedModel(name, version, self._settings, self._metrics, self._shares)

    def _shares(self) -> list[Share]:
        return [model.share for model in self.models.values()]

    def _replace(self, name: str, version: Version) -> None:
        if name not in self.models:
            self.models = self.models | {name: self._served(name, version)}
            return
        old = self.models[name].version
        self.models[name].install(version)
        self._wait_for_requests(old)

    def _keep_only_listed(self) -> None:
        old, self.models = self.models, {name: self.models[name] for name in self._entries}
        for name in old.keys() - self.models.keys():
            self._wait_for_requests(old[name].version)
            old[name].stop()
            self._metrics.forget(name)
            del self._loaded_from[name]
            self._has_garbage = True
            log("unloaded", model=old[name].version.id)

    def _wait_for_requests(self, version: Version) -> None:
        """Loading goes on only when an old `version` is free, so that at most one model is in memory twice."""
        time.sleep(IDLE_SECONDS)
        while version.requests and not self._stopping:
            time.sleep(IDLE_SECONDS)


def _return_memory() -> None:
    """Free what loading and old versions held, and have the allocators hand it back to the system."""
    gc.collect()
    gc.freeze()  # what is loaded stays, and a full collection over it would stall every request
    release_memory()
    with suppress(AttributeError, OSError, TypeError):  # only glibc has it, or needs it
        ctypes.CDLL(None).malloc_trim(0)
