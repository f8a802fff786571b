"""Hugging Face models, from the hub or a folder, as `Classifier`s. Importing this module takes seconds."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import torch
import transformers
from torch import nn
from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification, AutoTokenizer, PreTrainedModel

from mc2f.common.errors import UserError
from mc2f.models.classifier.families import FAMILIES
from mc2f.models.classifier.head import ACTIVATIONS, POOLED, Head, Pooling
from mc2f.models.classifier.hub import check_folder, loading, pinned_revision
from mc2f.models.classifier.network import LONGEST_WINDOW, Classifier, Encoder, TrainableHead, WholeEncoder
from mc2f.models.classifier.rows import RowMaker, pad
from mc2f.models.classifier.task import TASKS, Task
from mc2f.models.classifier.tokenizer import Tokenizer
from mc2f.models.options import TaskName, choice

_OTHER_HEADS = {"ForTokenClassification": "tags tokens", "ForQuestionAnswering": "answers questions"}
_SAMPLES = ("a short one", "and a much longer one, which the first is padded to match in a batch")

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


@dataclass(frozen=True)
class Pretrained:
    """A loaded model. `revision` is its commit on the hub, or None for a folder."""

    classifier: Classifier
    row_maker: RowMaker
    labels: tuple[str, ...]
    revision: str | None


def load_classifier(source: str, revision: str | None = None, task: str | None = None) -> Pretrained:
    """The sequence classifier `source` (a hub id or a folder) at a `revision`. `task` overrules its config's."""
    check_folder(source)
    with loading(source):
        revision = pinned_revision(source, revision)
        config = AutoConfig.from_pretrained(source, revision=revision, trust_remote_code=False)
        _check_head(source, config)
        chosen = _task(source, config, task)
        model, report = _load(AutoModelForSequenceClassification, source, revision, config)
        if report["missing_keys"]:
            raise UserError(f"{source} has no trained classification head; fine-tune it with `mc2f train --encoder`")
        labels = _labels(source, config, report["mismatched_keys"])
        words = _load_tokenizer(source, revision)
        encoder, head = _split(model) if _is_known(config) else _split_whole(source, model, words)
        return Pretrained(Classifier(encoder, head, chosen).eval(), _row_maker(words, encoder), labels, revision)


def task_of(source: str, revision: str | None = None, task: str | None = None) -> TaskName:
    """The task that `load_classifier` gives this `source`, `revision` and `task`, found without loading any weights."""
    check_folder(source)
    with loading(source):
        config = AutoConfig.from_pretrained(source, revision=pinned_revision(source, revision), trust_remote_code=False)
        return _task(source, config, task).name


def load_encoder(source: str, labels: tuple[str, ...], task: TaskName = TaskName.SINGLE_LABEL) -> Pretrained:
    """The language model `source`, mean-pooled under a new linear head for these `labels` and this `task`."""
    check_folder(source)
    with loading(source):
        revision = pinned_revision(source, None)
        config = AutoConfig.from_pretrained(source, revision=revision, trust_remote_code=False)
        if config.is_encoder_decoder:
            raise UserError(f"{source} has an encoder and a decoder; give --encoder a model such as BERT or RoBERTa")
        backbone, report = _load(AutoModel, source, revision, config)
        absent = {*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])}
        if absent := {name for name in absent if not name.startswith("pooler")}:
            raise UserError(
                f"{source} lacks {len(absent)} of the weights that its config.json calls for, such as {min(absent)}, "
                "which would start at random; use a complete model"
            )
        encoder, head = _encoder(backbone, "mean"), TrainableHead(nn.Linear(config.hidden_size, len(labels)))
        row_maker = _row_maker(_load_tokenizer(source, revision), encoder)
        return Pretrained(Classifier(encoder, head, TASKS[task]()).eval(), row_maker, labels, revision)


def save_weights(classifier: Classifier, folder: Path) -> None:
    """Write the `classifier` into `folder` as `config.json`, `model.safetensors` and `head.safetensors`."""
    cast(PreTrainedModel, classifier.encoder.backbone).save_pretrained(folder)
    classifier.head.save(folder / "head.safetensors")


def load_weights(folder: Path, pooling: Pooling) -> Classifier:
    """The classifier that `save_weights` wrote into `folder`, given its encoder's `pooling`."""
    kind: Any = AutoModelForSequenceClassification if pooling == "model" else AutoModel
    model = kind.from_pretrained(folder, dtype=torch.float32, use_safetensors=True, trust_remote_code=False)
    if pooling == "model":
        _cut_last_layer(model)
    encoder = WholeEncoder(model) if pooling == "model" else _encoder(model, pooling)
    return Classifier(encoder, TrainableHead.of(Head.load(folder / "head.safetensors"))).eval()


def _load(kind: Any, source: str, revision: str | None, config: Any) -> tuple[Any, dict[str, Any]]:
    """The model in float32, whatever it was saved in, and a report of the weights that were missing or misshapen."""
    options = {"trust_remote_code": False, "output_loading_info": True, "ignore_mismatched_sizes": True}
    model, report = kind.from_pretrained(source, revision=revision, config=config, dtype=torch.float32, **options)
    return model, report


def _check_head(source: str, config: Any) -> None:
    for ending, job in _OTHER_HEADS.items():
        if any(name.endswith(ending) for name in config.architectures or ()):
            raise UserError(f"{source} {job} ({config.architectures[0]}); name a model that classifies whole texts")
    if type(config) not in transformers.MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING:
        raise UserError(f"{source} is a {config.model_type} model, which classifies no text; name one that does")


def _task(source: str, config: Any, asked: str | None) -> Task:
    """As in the transformers pipeline, the config's `problem_type` and the number of logits decide."""
    if config.problem_type == "regression" and not asked:
        cure = "if its output is a logit, pass --task one-logit" if config.num_labels == 1 else "name a classifier"
        raise UserError(f"{source} has a regression head; {cure}")
    several = TaskName.MULTI_LABEL if config.problem_type == "multi_label_classification" else TaskName.SINGLE_LABEL
    name = choice(TaskName, asked) if asked else TaskName.ONE_LOGIT if config.num_labels == 1 else several
    if name is not TaskName.MULTI_LABEL and (name is TaskName.ONE_LOGIT) != (config.num_labels == 1):
        raise UserError(f"--task {name} does not fit {source}, whose head has {config.num_labels} logits; drop --task")
    return TASKS[name]()


def _labels(source: str, config: Any, mismatched: Any) -> tuple[str, ...]:
    for name, stored, expected in mismatched:
        if expected[0] != config.num_labels:
            raise UserError(f"the weight {name} of {source} has another shape than config.json says; save it again")
        raise UserError(
            f"the id2label of {source} names {config.num_labels} labels, but its head has {stored[0]}; "
            "correct id2label in config.json"
        )
    labels = tuple(str(config.id2label.get(index)) for index in range(config.num_labels))
    if set(config.id2label) != set(range(len(labels))) or len(set(labels)) < len(labels):
        raise UserError(f"the id2label of {source} must number distinct labels from 0; correct it in config.json")
    return labels


def _is_known(config: Any) -> bool:
    return config.model_type in FAMILIES and getattr(config, "pooler_hidden_act", "tanh") in ACTIVATIONS


def _split(model: Any) -> tuple[Encoder, TrainableHead]:
    family = FAMILIES[model.config.model_type]
    activation = getattr(model.config, "pooler_hidden_act", family.activation)
    head = TrainableHead(*map(model.get_submodule, family.head), activation=activation)
    return _encoder(model.base_model, "first"), head


@torch.no_grad()
def _split_whole(source: str, model: Any, words: Any) -> tuple[Encoder, TrainableHead]:
    """Cut a model of an unknown family before its last layer, and check the two parts against the whole."""
    config, samples = model.config, [words(text, return_tensors="pt") for text in _SAMPLES]
    rows = [tuple(sample["input_ids"][0].tolist()) for sample in samples]
    expected = torch.cat([model(**sample).logits for sample in samples])
    if config.pad_token_id is None:  # a decoder takes the last token that is not this one
        config.pad_token_id = next(token for token in (*words.all_special_ids, 0, 1) if token != rows[0][-1])
    if "token_type_ids" in samples[0] and samples[0]["token_type_ids"].any():
        config.mc2f_token_types = samples[0]["token_type_ids"][0, [0, 1, -1]].tolist()
    config.use_cache = False
    head, encoder = TrainableHead(_cut_last_layer(model)), WholeEncoder(model)

    def agrees(*batches: list[tuple[int, ...]]) -> bool:
        found = torch.cat([head(encoder(*pad(batch))[POOLED]) for batch in batches])
        return found.shape == expected.shape and torch.allclose(found, expected, atol=1e-4)

    if not agrees(*([row] for row in rows)):
        raise UserError(f"the head of {source} does not end in a linear layer, which mc2f needs; use another model")
    config.mc2f_ignores_padding = agrees(rows)
    return encoder, head


def _cut_last_layer(model: Any) -> nn.Linear:
    *_, (path, layer) = (entry for entry in model.named_modules() if isinstance(entry[1], nn.Linear))
    model.set_submodule(path, nn.Identity())
    return cast(nn.Linear, layer)


def _encoder(backbone: Any, pooling: Pooling) -> Encoder:
    backbone.pooler = None  # where it is used at all, it is part of the head
    return Encoder(backbone, pooling)


def _load_tokenizer(source: str, revision: str | None) -> Any:
    words: Any = AutoTokenizer.from_pretrained(source, revision=revision, trust_remote_code=False)
    if len(words) <= len(words.all_special_tokens) + 1:
        raise UserError(f"{source} has no tokenizer files; save the model's tokenizer into the same folder")
    return words


def _row_maker(words: Any, encoder: Encoder) -> RowMaker:
    return RowMaker(Tokenizer.of(words), min(encoder.most_tokens, words.model_max_length, LONGEST_WINDOW))
