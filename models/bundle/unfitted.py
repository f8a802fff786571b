"""A Hugging Face classifier as a bundle in which nothing is fitted: the reader in front of the model as it is."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path
from typing import Self

from mc2f.common.errors import UserError
from mc2f.common.progress import waiting
from mc2f.models.bundle.manifest import FORMAT_VERSION, STAGES, UNFITTED_STAGES, ClassifierRecord, Manifest
from mc2f.models.bundle.storage import Bundle, Defence, write_bundle
from mc2f.models.cache import CacheError, cached
from mc2f.models.classifier.hub import pinned_revision, read_config
from mc2f.models.policy import class_names
from mc2f.models.reader import Reader
from mc2f.models.runtimes import Weights


@dataclass(frozen=True)
class Unfitted:
    manifest: Manifest
    defence: Defence
    weights: Weights

    @classmethod
    def open(cls, source: str, revision: str | None, task: str | None, label_map: Mapping[str, str]) -> Self:
        """The model `source` at a `revision`, for a `task`, with its labels renamed by `label_map`.

        All but the weights is cached, so that a restart on a cached graph does not even import transformers.
        """
        revision = pinned_revision(source, revision)
        loaded: list[Self] = []

        def build(folder: Path) -> None:
            loaded.append(cls._load(source, revision, task))
            write_bundle(folder, loaded[0].manifest, loaded[0].defence, None)

        try:
            with cached(f"classifier-{_cache_key(source, revision, task)}", build) as folder:
                bundle = Bundle.open(folder)
            opened = loaded[0] if loaded else cls(bundle.manifest, bundle.defence, bundle.weights)
        except CacheError:  # the torch runtime needs no cache
            opened = loaded[0] if loaded else cls._load(source, revision, task)
        return opened._identified(read_config(source, revision), renamed(opened.manifest.labels, label_map))

    def _identified(self, config: Mapping[str, object], labels: tuple[str, ...]) -> Self:
        """It under these `labels`, with a fingerprint of all that decides its verdicts, wherever its files lie.

        The same weights compute something else under another `config`, so that goes into the key of their graph too.
        """
        record, tokenizer = self.manifest.classifier, self.defence.row_maker.tokenizer
        network = _hash(record.fingerprint, config)
        fingerprint = _hash(network, labels, self.manifest.task, record.window, tokenizer.json)[:12]
        manifest = self.manifest.model_copy(update={"labels": labels, "fingerprint": fingerprint})
        return replace(self, manifest=manifest, weights=replace(self.weights, fingerprint=network))

    @classmethod
    def _load(cls, source: str, revision: str | None, task: str | None) -> Self:
        with waiting(f"Loading {source}, after a download if need be"):
            from mc2f.models.classifier.pretrained import load_classifier

            model = load_classifier(source, revision, task)
        weights, base = Weights.of(model.classifier, model.row_maker), source if revision else Path(source).resolve()
        manifest = Manifest(
            name=Path(base).name,
            labels=model.labels,
            task=model.classifier.task.name,
            classifier=ClassifierRecord(
                base=str(base),
                revision=revision,
                pooling=model.classifier.encoder.pooling,
                window=model.row_maker.window,
                fingerprint=weights.fingerprint,
            ),
            stages={name: STAGES[name] for name in UNFITTED_STAGES},
        )
        return cls(manifest, Defence(model.row_maker.with_reader(Reader()), weights.reference), weights)

    def pack(self, folder: Path) -> None:
        """Write it into `folder` as a bundle that holds the weights."""
        record = self.manifest.classifier
        if record.revision is None:  # where a folder lay is nobody else's business
            record = record.model_copy(update={"base": self.manifest.name})
        write_bundle(folder, self.manifest.model_copy(update={"classifier": record}), self.defence, self.weights.load())


def renamed(labels: tuple[str, ...], label_map: Mapping[str, str]) -> tuple[str, ...]:
    """A head's `labels` with new names from `label_map`, whose keys are the old names or their numbers."""
    numbers = {str(index): label for index, label in enumerate(labels) if str(index) not in labels}
    old = class_names([numbers.get(name, name) for name in label_map], labels)
    new = dict(zip(old, label_map.values(), strict=True))
    names = tuple(new.get(label, label) for label in labels)
    if label_map and len({name.casefold() for name in names}) < len(names):
        raise UserError("--label-map gives two of the model's labels one name; give each its own")
    return names


def _cache_key(source: str, revision: str | None, task: str | None) -> str:
    """A commit names a hub model's content. For a folder, any write to one of its files gives a new key."""
    folder = Path(source).resolve()
    files = {} if revision else {path.name: path.stat() for path in sorted(folder.iterdir()) if path.is_file()}
    stamps = [(name, status.st_size, status.st_mtime_ns, status.st_ctime_ns) for name, status in files.items()]
    return _hash(source if revision else str(folder), revision, task, stamps, FORMAT_VERSION, STAGES)[:32]


def _hash(*parts: object) -> str:
    return sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
