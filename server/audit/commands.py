"""How a model was served, as the words of a command line, and the commands that correct it."""

import shlex
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from mc2f.models.options import ModelSpec
from mc2f.tables.audit import ANSWERS_SUFFIX

_PLAIN_OPTIONS = ("runtime", "precision", "on_flag", "language", "text_format")
_DESCRIBE_A_CLASSIFIER = ("--classifier", "--revision", "--task", "--label-map")
_BUILTIN = "builtin:"


def command_words(spec: ModelSpec, revision: str | None) -> list[str]:
    """The bundle and the flags that give the model of `spec` again, from any folder, at the `revision` that ran."""
    flags: list[tuple[str, object]] = []
    if spec.classifier:
        flags += [("classifier", spec.classifier if revision else Path(spec.classifier).absolute())]
        flags += [("revision", revision), ("task", spec.task)]
        flags += [("label-map", f"{old}={new}") for old, new in spec.label_map.items()]
    flags += [("protect", label) for label in spec.protect]
    flags += [("harmless", label) for label in spec.harmless]
    flags += [("threshold", f"{label}={value}") for label, value in spec.thresholds.items()]
    flags += [("terms", spec.terms.absolute() if isinstance(spec.terms, Path) else None)]
    for name in _PLAIN_OPTIONS:
        if getattr(spec, name) != getattr(ModelSpec, name):
            flags.append((name.replace("_", "-"), getattr(spec, name)))
    words = [f"--{flag}={value}" for flag, value in flags if value] + ["--full-depth"] * spec.full_depth
    bundle = spec.bundle or Path(f"{_BUILTIN}sentiment")
    return (
        words if spec.classifier else [str(bundle if str(bundle).startswith(_BUILTIN) else bundle.absolute()), *words]
    )


def correcting_commands(served_with: Sequence[str], answers: Path) -> tuple[str, str]:
    """Two shell commands: one makes a new bundle beside the `answers`, and one serves it.

    `served_with` are the `command_words` of the model. Earlier releases recorded none, so a word stands in for them.
    """
    words, answers = list(served_with or ["BUNDLE"]), answers.absolute()
    stem = answers.name.removesuffix(ANSWERS_SUFFIX)
    out = next(path for number in count(1) if not (path := answers.with_name(f"{stem}-corrected-{number}")).exists())
    bundle = [word for word in words if not word.startswith("--")]
    flags = [word for word in words if word.startswith("--")]
    running = [flag for flag in flags if flag.partition("=")[0] not in _DESCRIBE_A_CLASSIFIER]
    return (
        shlex.join(["mc2f", "correct", *bundle, str(answers), *flags, "--out", str(out)]),
        shlex.join(["mc2f", "serve", str(out), *running]),
    )
