"""The same scoring on Ray Data. Only texts and scores travel, so the workers need no access to the files."""

import json
import logging
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from mc2f.common.errors import UserError
from mc2f.common.progress import say
from mc2f.models.defender import Defender
from mc2f.models.options import ModelSpec
from mc2f.server.rescore.scoring import Score, score_texts

# Ray Data takes no generator as a source, so the input goes in waves; each starts its actors anew.
_CHUNKS_A_WAVE = 256
_CHUNKS_A_WAVE_AND_ACTOR = 16
# Left to itself, Ray goes on calling a cluster that is gone for over ten minutes.
_PATIENCE = {"RAY_NUM_REDIS_GET_RETRIES": "2", "RAY_py_gcs_connect_timeout_s": "5"}


@dataclass(frozen=True)
class RayEngine:
    """Without an address here or in $RAY_ADDRESS, it starts a cluster of its own on this machine."""

    spec: ModelSpec
    fingerprint: str
    address: str | None
    workers: int | None

    def __call__(self, chunks: Iterable[tuple[int, list[str]]]) -> Iterator[tuple[int, list[Score]]]:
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

    def _waves(self, ray: Any, chunks: Iterator[tuple[int, list[str]]]) -> Iterator[tuple[int, list[Score]]]:
        ray.data.DataContext.get_current().enable_progress_bars = False
        logging.getLogger("ray.data").setLevel(logging.ERROR)
        resources, device = ray.cluster_resources(), self.spec.device
        kind = "GPU" if device == "cuda" or (device == "auto" and resources.get("GPU")) else "CPU"
        if not (workers := self.workers or int(resources.get(kind, 0))):
            raise UserError(f"the Ray cluster has no {kind}; add one, or give --workers for a cluster that scales up")
        say(f"Scoring on up to {workers} Ray actors, each with one {kind}.")
        while wave := list(islice(chunks, max(_CHUNKS_A_WAVE, _CHUNKS_A_WAVE_AND_ACTOR * workers))):
            blocks = ray.data.from_items([{"json": json.dumps(chunk)} for chunk in wave], override_num_blocks=len(wave))
            pool = ray.data.ActorPoolStrategy(min_size=1, initial_size=min(workers, len(wave)), max_size=workers)
            scored = blocks.map(
                _Scorer, fn_constructor_args=(self,), compute=pool, num_cpus=1, num_gpus=int(kind == "GPU")
            )
            for row in scored.iter_rows():
                number, scores = json.loads(row["json"])
                if isinstance(scores, str):
                    raise UserError(f"on a Ray worker, {scores}")
                yield number, [Score(*score) for score in scores]


class _Scorer:
    """A worker that cannot load the bundle answers with the cause: raised here, Ray would restart it without end."""

    def __init__(self, engine: RayEngine) -> None:
        self._defender: Defender | str
        try:
            self._defender = Defender.open(engine.spec)
            if self._defender.fingerprint != engine.fingerprint:
                raise UserError("the bundle at that path is another one; put the same bundle on every node")
        except UserError as error:
            self._defender = str(error)

    def __call__(self, row: dict[str, str]) -> dict[str, str]:
        number, texts = json.loads(row["json"])
        scores = self._defender if isinstance(self._defender, str) else score_texts(self._defender, texts)
        return {"json": json.dumps([number, scores])}
