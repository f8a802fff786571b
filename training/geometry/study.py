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
from mc2f.models.classifier.head import POOLED
from mc2f.models.defender import Defender
from mc2f.tables import Dataset
from mc2f.training.attacks.catalogue import check_known
from mc2f.training.attacks.driver import Rules
from mc2f.training.attacks.goals import NO_LABEL
from mc2f.training.attacks.search_space import Attack, Knowledge
from mc2f.training.attacks.surrogate import Surrogate
from mc2f.training.evaluation.campaign import STATE_VERSION, Campaign
from mc2f.training.evaluation.figures.shares import Json
from mc2f.training.evaluation.labelling import Labelling, labels_in
from mc2f.training.evaluation.sample import Sample
from mc2f.training.evaluation.subject import Subject
from mc2f.training.evaluation.suites import LIVE, UNDEFENDED, Run
from mc2f.training.geometry import measures
from mc2f.training.geometry.study_page import geometry_page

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

    def run(self, subject: Subject, data: Dataset, attacks: dict[str, Attack], out: Path, overwrite: bool) -> Json:
        """Study the local `subject` on `data` with one of the `attacks`, and write the folder `out`."""
        check_known([self.attack], attacks)
        assert subject.defender
        defender, run = subject.defender.undefended(), Run(UNDEFENDED, self.attack, LIVE)
        labelling = Labelling.match(labels_in(data), self.label_map, subject.labels, subject.exclusive)
        texts = labelling.read(data)
        sample = Sample.draw(texts, self.limit, labelling.scored, self.rules.seed)
        knowledge = Knowledge(Surrogate(*zip(*texts, strict=True)).weigh)
        campaign = Campaign(subject.scoring(labelling.scored), attacks, [run], self.rules, knowledge)
        # The texts that have no label are a class of their own.
        classes = [*labelling.scored, *([] if labelling.exclusive else [NO_LABEL])]
        names = [labelling.name(label) or "no label" for label in classes]
        with staged_folder(out, GEOMETRY, overwrite=overwrite) as folder:
            job = digest((astuple(self), sample.examples, subject.about))
            checkpoints = Checkpoints(folder, job, version=STATE_VERSION, discard_other=overwrite)
            results = zip(sample.places, campaign.run(sample.attacked, checkpoints)[run], strict=True)
            fooled = {place: result.text for place, result in results if result.status == "fooled"}
            if len(fooled) < FEWEST or len(sample.texts) < 2 * FEWEST:
                checkpoints.clear()
                raise UserError(
                    f"the attack fooled it on {len(fooled)} of {len(sample.texts)} texts, and the study needs "
                    f"{FEWEST} of {2 * FEWEST}; give more texts, --synonyms, or --attack unfiltered"
                )
            clouds = Clouds(
                _features(defender, [text for text, _ in sample.texts]),
                _features(defender, list(fooled.values())),
                np.array([classes.index(label) for _, label in sample.examples]),
                np.array(list(fooled)),
            )
            report = {"format_version": 1, "name": defender.name, "attack": self.attack}
            report |= {"departures": attacks[self.attack].departures} | compare(clouds, names, self.rules.seed)
            page = geometry_page(report, clouds.clean, clouds.attacked, clouds.labels, clouds.origins, self.rules.seed)
            (folder / "geometry.html").write_text(page, "utf-8")
            (folder / "geometry.json").write_text(json.dumps(report, indent=1, allow_nan=False) + "\n", "utf-8")
            checkpoints.clear()
        return report


def _features(defender: Defender, texts: Sequence[str]) -> Array:
    encoded = defender.score(list(map(defender.tokenize, texts)))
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
