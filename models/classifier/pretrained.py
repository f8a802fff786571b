"""Hugging Face models, from the hub or a folder, as `Classifier`s. Importing this module takes seconds."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import torch
import transformers
from huggingface_hub import hf_hub_download
from torch import nn
from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification, AutoTokenizer, PreTrainedModel

from mc2f.common.errors import UserError
from mc2f.models.classifier.head import Head
from mc2f.models.classifier.network import Classifier, Encoder, Pooling
from mc2f.models.text.rows import RowMaker

LONGEST_WINDOW = 512

# Each family's head is two linear layers on the first token: where they are, and the activation between them.
_BERT_HEAD = ("bert.pooler.dense", "classifier", "tanh")
_ROBERTA_HEAD = ("classifier.dense", "classifier.out_proj", "tanh")
_DEBERTA_HEAD = ("pooler.dense", "classifier", "gelu")
_HEADS = {
    "bert": _BERT_HEAD,
    "distilbert": ("pre_classifier", "classifier", "relu"),
    "roberta": _ROBERTA_HEAD,
    "xlm-roberta": _ROBERTA_HEAD,
    "camembert": _ROBERTA_HEAD,
    "mpnet": _ROBERTA_HEAD,
    "deberta": _DEBERTA_HEAD,
    "deberta-v2": _DEBERTA_HEAD,
}

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


@dataclass(frozen=True)
class Pretrained:
    """A loaded model. `revision` is its commit on the hub, or None for a folder."""

    classifier: Classifier
    row_maker: RowMaker
    labels: tuple[str, ...]
    revision: str | None


def load_classifier(source: str, revision: str | None = None) -> Pretrained:
    """An existing sequence classifier, split into encoder and head."""
    with loading(source):
        revision = revision or _current_revision(source)
        config = _config(source, revision)
        if config.problem_type == "multi_label_classification":
            raise UserError(f"{source} has a multi-label head; mc2f defends classifiers that choose one label")
        if config.problem_type == "regression" or config.num_labels < 2:
            raise UserError(f"{source} has a regression head; mc2f defends classifiers with two or more classes")
        model, report = AutoModelForSequenceClassification.from_pretrained(
            source, revision=revision, dtype=torch.float32, trust_remote_code=False, output_loading_info=True
        )
        if report["missing_keys"]:
            raise UserError(f"{source} has no trained classification head; fine-tune it with `mc2f train --encoder`")
        *paths, activation = _HEADS[config.model_type]
        head = Head(*map(model.get_submodule, paths), activation=getattr(config, "pooler_hidden_act", activation))
        labels = tuple(str(config.id2label[index]) for index in range(config.num_labels))
        classifier = Classifier(_encoder(model.base_model, "first"), head).eval()
        return Pretrained(classifier, _row_maker(source, revision, classifier.encoder), labels, revision)


def load_encoder(source: str, labels: tuple[str, ...]) -> Pretrained:
    """A language model, mean-pooled under a new linear head."""
    with loading(source):
        revision = _current_revision(source)
        config = _config(source, revision)
        backbone = AutoModel.from_pretrained(source, revision=revision, dtype=torch.float32, trust_remote_code=False)
        classifier = Classifier(_encoder(backbone, "mean"), Head(nn.Linear(config.hidden_size, len(labels)))).eval()
        return Pretrained(classifier, _row_maker(source, revision, classifier.encoder), labels, revision)


def save_weights(classifier: Classifier, folder: Path) -> None:
    """Write `config.json`, `model.safetensors` and `head.safetensors`."""
    cast(PreTrainedModel, classifier.encoder.backbone).save_pretrained(folder)
    classifier.head.save(folder / "head.safetensors")


def load_weights(folder: Path, pooling: Pooling) -> Classifier:
    backbone = AutoModel.from_pretrained(folder, dtype=torch.float32, use_safetensors=True, trust_remote_code=False)
    return Classifier(_encoder(backbone, pooling), Head.load(folder / "head.safetensors")).eval()


@contextmanager
def loading(source: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except (OSError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise UserError(
            f"cannot load the model {source!r} ({cause}); check its name or folder, the network, "
            "and HF_TOKEN if it is private"
        ) from error


def _current_revision(source: str) -> str | None:
    return None if Path(source).is_dir() else Path(hf_hub_download(source, "config.json")).parent.name


def _config(source: str, revision: str | None) -> Any:
    config = AutoConfig.from_pretrained(source, revision=revision, trust_remote_code=False)
    if config.model_type not in _HEADS:
        raise UserError(f"{source} is a {config.model_type} model; use one of these families: {', '.join(_HEADS)}")
    return config


def _encoder(backbone: Any, pooling: Pooling) -> Encoder:
    backbone.pooler = None  # where it is used at all, it is part of the head
    return Encoder(backbone, pooling)


def _row_maker(source: str, revision: str | None, encoder: Encoder) -> RowMaker:
    tokenizer: Any = AutoTokenizer.from_pretrained(source, revision=revision, trust_remote_code=False)
    if len(tokenizer) <= len(tokenizer.all_special_tokens):
        raise UserError(f"{source} has no tokenizer files; save the model's tokenizer into the same folder")
    window = min(encoder.most_tokens, tokenizer.model_max_length, LONGEST_WINDOW)
    return RowMaker(tokenizer.backend_tokenizer.to_str(), window)
