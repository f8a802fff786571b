"""Attack the bare classifier, and compare the features of the attacked texts with those of clean ones."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.stats import ttest_ind

from mc2f.common.arrays import Array
from mc2f.common.checkpoints import Checkpoints, digest
from mc2f.common.errors import UserError
from mc2f.common.kinds import GEOMETRY
from mc2f.common.outputs import staged_folder
from mc2f.models.classifier.network import POOLED
from mc2f.models.defender import Defender
from mc2f.tables import Dataset
from mc2f.training.attacks.catalogue import Attack, check_known
from mc2f.training.attacks.driver import Rules
from mc2f.training.data.labels import examples_of, existing_classes
from mc2f.training.evaluation.campaign import Campaign
from mc2f.training.evaluation.figures import Json
from mc2f.training.evaluation.subject import draw_sample
from mc2f.training.evaluation.suites import LIVE, UNDEFENDED, Run
from mc2f.training.evaluation.targets import local_targets
from mc2f.training.geometry import measures
from mc2f.training.geometry.page import geometry_page

FEWEST = 10
_DRAWS = 10
_LARGEST_DRAW = 500


@dataclass(frozen=True)
class Clouds:
    """`origins` gives the place of each attacked point's original among the clean ones."""

    clean: Array
    attacked: Array
    labels: NDArray[np.int64]
    origins: NDArray[np.int64]


@dataclass(frozen=True)
class Study:
    attack: str
    rules: Rules
    limit: int
    label_map: Mapping[str, str]
    sources: tuple[object, ...]  # whatever else decides the attack's results

    def run(self, defender: Defender, data: Dataset, attacks: Mapping[str, Attack], out: Path, overwrite: bool) -> Json:
        check_known([self.attack], attacks)
        classes = existing_classes(data.labels or [], self.label_map, defender.labels)
        sample, _, _ = draw_sample(examples_of(data, classes), self.limit, range(len(classes.names)), self.rules.seed)
        (bare, _), run = local_targets(defender), Run(UNDEFENDED, self.attack, LIVE)
        with staged_folder(out, GEOMETRY, overwrite=overwrite) as folder:
            checkpoints = Checkpoints(
                folder, digest((astuple(self), sample, defender.fingerprint)), discard_other=overwrite
            )
            results = Campaign({UNDEFENDED: bare}, attacks, [run], self.rules).run(sample, checkpoints)[run]
            fooled = {place: result.text for place, result in enumerate(results) if result.status == "fooled"}
            if len(fooled) < FEWEST or len(sample) < 2 * FEWEST:
                checkpoints.clear()
                raise UserError(
                    f"the attack fooled it on {len(fooled)} of {len(sample)} texts, and the study needs {FEWEST} of "
                    f"{2 * FEWEST}; give more texts, --synonyms, or --attack unfiltered"
                )
            clouds = Clouds(
                _features(bare.defender, [text for text, _ in sample]),
                _features(bare.defender, list(fooled.values())),
                np.array([label for _, label in sample]),
                np.array(list(fooled)),
            )
            report = {"format_version": 1, "name": defender.name, "attack": self.attack}
            report |= {"departures": attacks[self.attack].departures} | compare(clouds, classes.names, self.rules.seed)
            page = geometry_page(report, clouds.clean, clouds.attacked, clouds.labels, clouds.origins, self.rules.seed)
            (folder / "geometry.html").write_text(page, "utf-8")
            (folder / "geometry.json").write_text(json.dumps(report, indent=1, allow_nan=False) + "\n", "utf-8")
            checkpoints.clear()
        return report


def _features(defender: Defender, texts: Sequence[str]) -> Array:
    encoded = [item.encoded for item in defender.screen(list(map(defender.tokenize, texts)))]
    return np.array([text.features[POOLED][defender.task.deciding_row(text.logits)].tolist() for text in encoded])


def compare(clouds: Clouds, labels: Sequence[str], seed: int) -> Json:
    """No point has its own original for a neighbour, since a clean one has no such twin either."""
    clean = measures.intrinsic_dimensions(clouds.clean, clouds.clean, list(range(len(clouds.clean))))
    attacked = measures.intrinsic_dimensions(clouds.attacked, clouds.clean, clouds.origins.tolist())

    def group(members: NDArray[np.bool_]) -> Json:
        theirs = members[clouds.origins]
        sizes = {"clean_texts": int(members.sum()), "attacked_texts": int(theirs.sum())}
        if members.sum() < 2 * FEWEST or theirs.sum() < FEWEST:
            return sizes | {"distances": None, "lid": None}
        welch = float(ttest_ind(clean[members], attacked[theirs], equal_var=False).pvalue)
        lid = {
            "clean": clean[members].mean(),
            "attacked": attacked[theirs].mean(),
            "p_value": welch if math.isfinite(welch) else 1.0,
        }
        return sizes | {"distances": _distances(clouds.clean[members], clouds.attacked[theirs], seed), "lid": lid}

    return {
        "overall": group(np.ones(len(clouds.clean), dtype=bool)),
        "by_class": {name: group(clouds.labels == place) for place, name in enumerate(labels)},
        "lid_values": {"clean": clean.tolist(), "attacked": attacked.tolist()},
    }


def _distances(clean: Array, attacked: Array, seed: int) -> Json:
    """Means over draws. Both comparisons use clouds of one size, since these estimates shrink as samples grow."""
    generator, size = np.random.default_rng(seed), min(len(clean) // 2, len(attacked), _LARGEST_DRAW)
    width, rows = measures.median_distance(clean[: 2 * _LARGEST_DRAW]), []
    for _ in range(_DRAWS):
        first, second = generator.permutation(clean)[: 2 * size].reshape(2, size, -1)
        rows.append(
            [
                (
                    measures.mmd(first, other, width),
                    measures.jensen_shannon(first, other, seed),
                    measures.wasserstein(first, other),
                )
                for other in (second, generator.permutation(attacked)[:size])
            ]
        )
    means = (
        dict(zip(("mmd", "jensen_shannon", "wasserstein"), row, strict=True)) for row in np.mean(rows, axis=0).tolist()
    )
    return dict(zip(("clean_against_clean", "clean_against_attacked"), means, strict=True))
