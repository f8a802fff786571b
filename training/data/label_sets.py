"""Labels for multi-label and one-logit heads, where a text has any number of them."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from mc2f.common.arrays import Array
from mc2f.common.errors import UserError
from mc2f.training.data.labels import Classes, existing_classes, listed, renamed_labels

_LEAST_AUROC = 0.6
_FEWEST_TO_JUDGE = 5


def new_label_classes(names: Sequence[str], label_map: Mapping[str, str], *, one_logit: bool) -> Classes:
    """The labels of a new head: `names` in their order, renamed or merged by `label_map`. `one_logit` allows one."""
    renamed = renamed_labels(label_map, names)
    spellings = {name.casefold(): name for name in renamed.values()}
    if not spellings or (one_logit and len(spellings) > 1):
        raise UserError(
            f"a one-logit head has one label, and the files have {listed(list(spellings.values())) or 'none'}; "
            "give a --label-column of 0 and 1, or drop --task"
            if one_logit
            else "no text has a label; name the right --label-column"
        )
    order = {key: index for index, key in enumerate(spellings)}
    index = order | {label.casefold(): order[name.casefold()] for label, name in renamed.items()}
    return Classes(tuple(spellings.values()), index)


def existing_label_classes(names: Sequence[str], label_map: Mapping[str, str], head: Sequence[str]) -> Classes:
    """Match the `names` in the files to the labels of a trained `head`. A lone label fits a lone logit by any name."""
    if len(head) == 1 and len(names) == 1 and not label_map:
        label_map = {names[0]: head[0]}
    elif len(head) == 1 and len(names) > 1 and not label_map:
        raise UserError(f"this head has one label, and the files have {listed(names)}; give a column of 0 and 1")
    return existing_classes(names, label_map, head)


def check_learnable(sets: Sequence[Sequence[int]], names: Sequence[str]) -> None:
    """Refuse to train on label `sets` in which one of the `names` is never given, or always."""
    counts = Counter(label for labels in sets for label in labels)
    for label, name in enumerate(names):
        if counts[label] in {0, len(sets)}:
            raise UserError(
                f"{'every' if counts[label] else 'no'} training text has the label {name!r}, so the classifier would "
                "learn to answer the same for all; add such texts, or leave its weights alone with `mc2f defend`"
            )


def check_ranks_better_than_chance(
    sets: Sequence[Sequence[int]], logits: Sequence[Array], names: Sequence[str]
) -> None:
    """Refuse a mapping under which the texts' `logits` say next to nothing of their true label `sets`."""
    from sklearn.metrics import roc_auc_score

    truth = np.array([[label in labels for label in range(len(names))] for labels in sets])
    judged = np.flatnonzero(np.minimum(truth.sum(axis=0), (~truth).sum(axis=0)) >= _FEWEST_TO_JUDGE)
    scores = [roc_auc_score(truth[:, label], [each[label] for each in logits]) for label in judged]
    if scores and np.mean(scores) < _LEAST_AUROC:
        raise UserError(
            f"with these labels the classifier's mean AUROC is {np.mean(scores):.2f}, and chance is 0.5; "
            "correct the mapping with --label-map LABEL=CLASS, or train a new head with --encoder"
        )
