"""The same scoring on Ray Data. Only texts and scores travel, so the workers need no access to the files."""

import json
import logging
import math
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

from mc2f.common.errors import UserError
from mc2f.common.progress import say
from mc2f.models.defender import Defender
from mc2f.models.options import Device, ModelSpec, Precision, Runtime
from mc2f.models.runtimes import Backend, resolve_backend
from mc2f.server.rescore.added_columns import Score
from mc2f.server.rescore.scoring import Scored, code_version, score_texts

# Ray Data takes no generator as a source, so the input goes in waves; each starts its actors anew.
_CHUNKS_A_WAVE = 256
_CHUNKS_A_WAVE_AND_ACTOR = 16
# Left to itself, Ray tries a chunk that kills its actor without end, and calls a lost cluster for over ten minutes.
_RETRIES = 2
_PATIENCE = {"RAY_NUM_REDIS_GET_RETRIES": "2", "RAY_py_gcs_connect_timeout_s": "5"}
_SECONDS_TO_ASK_A_GPU_NODE = 60
_MOST_ACTORS_A_GPU = 4  # each holds the model and a CUDA context in the GPU's memory

_Chunks = Iterator[tuple[int, list[str]]]
_Scored = Iterator[Scored]


@dataclass(frozen=True)
class RayEngine:
    """Scores with the model of `spec`, which must have this `fingerprint` on every worker.

    Without an `address` here or in $RAY_ADDRESS, it starts a cluster of its own on this machine.
    """

    spec: ModelSpec
    fingerprint: str
    readings: bool
    address: str | None
    workers: int | None
    version: str = field(default_factory=code_version)

    def __call__(self, chunks: Iterable[tuple[int, list[str]]]) -> _Scored:
        address = self.address or os.environ.get("RAY_ADDRESS") or "local"
        for name, value in ({"RAY_USAGE_STATS_ENABLED": "0"} | ({} if address == "local" else _PATIENCE)).items():
            os.environ.setdefault(name, value)
        import ray

        try:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False, include_dashboard=False)
        except (ConnectionError, ValueError) as error:
            raise UserError(f"cannot reach Ray ({str(error).splitlines()[0]}); check --ray-address") from None
        try:
            yield from self._waves(ray, iter(chunks))
        finally:
            ray.shutdown()

    def _waves(self, ray: Any, chunks: _Chunks) -> _Scored:
        ray.data.DataContext.get_current().enable_progress_bars = False
        logging.getLogger("ray.data").setLevel(logging.CRITICAL)
        kind, resources = "GPU" if self._uses_gpus(ray) else "CPU", ray.cluster_resources()
        sharing = actors_a_gpu(resources, self.workers) if kind == "GPU" else 1
        if not (workers := self.workers or sharing * int(resources.get(kind, 0))):
            raise UserError(f"the Ray cluster has no {kind}; add one, or give --workers for a cluster that scales up")
        own = "one CPU" if kind == "CPU" else f"one CPU, and {sharing} on each GPU"
        say(f"Scoring on up to {workers} Ray actors, each with {own}.")
        engine = self if kind == "GPU" else replace(self, spec=replace(self.spec, device=Device.CPU))
        while wave := list(islice(chunks, max(_CHUNKS_A_WAVE, _CHUNKS_A_WAVE_AND_ACTOR * workers))):
            blocks = ray.data.from_items([{"json": json.dumps(chunk)} for chunk in wave], override_num_blocks=len(wave))
            scored = blocks.map(
                _Scorer,
                fn_constructor_args=(engine,),
                compute=ray.data.ActorPoolStrategy(min_size=1, initial_size=min(workers, len(wave)), max_size=workers),
                num_cpus=1,
                num_gpus=1 / sharing if kind == "GPU" else 0,
                max_task_retries=_RETRIES,
            )
            yield from _results(ray, scored, {first_row for first_row, _ in wave})

    def _uses_gpus(self, ray: Any) -> bool:
        """A cluster's GPUs do not settle it: int8 runs on the CPU, and so does a worker whose torch has no CUDA."""
        if self.spec.device != Device.AUTO or not ray.cluster_resources().get("GPU"):
            return self.spec.device == Device.CUDA
        asked = Backend(Device.AUTO, Runtime(self.spec.runtime), Precision(self.spec.precision))
        if asked.precision is Precision.INT8:
            return False
        answer = ray.remote(num_gpus=1)(_runs_on_a_gpu).remote(asked)
        with suppress(ray.exceptions.RayError):  # the GPUs are busy, or the actors will meet the same fault and name it
            return bool(ray.get(answer, timeout=_SECONDS_TO_ASK_A_GPU_NODE))
        ray.cancel(answer)
        return True


def actors_a_gpu(resources: Mapping[str, float], workers: int | None) -> int:
    """How many actors share a GPU, given a cluster's `resources` and the `workers` that were asked for.

    An actor reads and defends on its one CPU, which cannot keep a GPU busy.
    """
    gpus = resources.get("GPU", 0)
    wanted = 1 if not gpus else math.ceil(workers / gpus) if workers else int(resources.get("CPU", 0) // gpus)
    return min(max(wanted, 1), _MOST_ACTORS_A_GPU)


def _runs_on_a_gpu(asked: Backend) -> bool:
    return resolve_backend(asked).device is Device.CUDA


def _results(ray: Any, scored: Any, waiting: set[int]) -> _Scored:
    """The scores of the chunks that start at the `waiting` rows, as they come."""
    try:
        for row in scored.iter_rows():
            first_row, scores, precision, restarted = json.loads(row["json"])
            if isinstance(scores, str):
                raise UserError(f"on a Ray worker, {scores}")
            if restarted:
                say("A Ray actor died and was restarted; its chunks are scored again.")
            waiting.discard(first_row)
            yield Scored(first_row, [Score(*score) for score in scores], precision)
    except (ray.exceptions.RayActorError, ray.exceptions.OutOfMemoryError, ray.exceptions.WorkerCrashedError):
        raise UserError(
            f"a Ray actor died {_RETRIES + 1} times on one chunk, at row {min(waiting, default=1):,} or later, "
            "most likely out of memory; give it more, or lower --workers or --max-text-characters"
        ) from None


class _Scorer:
    """An actor. It loads the model for its first chunk, since Ray restarts without end an actor that fails to start."""

    def __init__(self, engine: RayEngine) -> None:
        self._engine = engine
        self._defender: Defender | None = None

    def __call__(self, row: dict[str, str]) -> dict[str, str]:
        import ray

        first_row, texts = json.loads(row["json"])
        restarted = self._defender is None and ray.get_runtime_context().was_current_actor_reconstructed
        scores: list[Score] | str
        try:
            self._defender = self._defender or self._open()
            scores = score_texts(self._defender, texts, readings=self._engine.readings)
        except (UserError, OSError) as error:
            scores = str(error)
        precision = self._defender and self._defender.runtime.precision
        return {"json": json.dumps([first_row, scores, precision, restarted])}

    def _open(self) -> Defender:
        if self._engine.version != code_version():
            raise UserError("mc2f is of another version; install the same one on every node")
        defender = Defender.open(self._engine.spec)
        if defender.fingerprint != self._engine.fingerprint:
            raise UserError("the model at that path is another one; put the same one on every node")
        return defender
