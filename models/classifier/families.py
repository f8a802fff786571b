"""Model families: all that is particular to BERT, RoBERTa and so on. To add one, add a line to `FAMILIES`.

A model of any other family runs whole, through transformers: see `network.WholeEncoder`.
"""

from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn


@dataclass(frozen=True)
class Family:
    """`head` gives the paths of the two linear layers that read the first token, and `activation` what is between them.

    `layers` gives the path of the layer stack and then, in the order of `Layer`, those of a layer's parts. Only with
    them can the fast ONNX graph, and so int8, be built. `bfloat16` says whether the family trains in that format.
    """

    head: tuple[str, str]
    activation: str
    layers: tuple[str, ...] | None = None
    bfloat16: bool = True


_BERT_LAYERS = (
    "encoder.layer",
    *("attention.self.query", "attention.self.key", "attention.self.value", "attention.output.dense"),
    *("attention.output.LayerNorm", "intermediate.dense", "output.dense", "output.LayerNorm"),
)
_DISTILBERT_LAYERS = (
    "transformer.layer",
    *("attention.q_lin", "attention.k_lin", "attention.v_lin", "attention.out_lin"),
    *("sa_layer_norm", "ffn.lin1", "ffn.lin2", "output_layer_norm"),
)
_ROBERTA_HEAD = ("classifier.dense", "classifier.out_proj")
_DEBERTA_HEAD = ("pooler.dense", "classifier")

FAMILIES = {
    "bert": Family(("bert.pooler.dense", "classifier"), "tanh", _BERT_LAYERS),
    "distilbert": Family(("pre_classifier", "classifier"), "relu", _DISTILBERT_LAYERS),
    "roberta": Family(_ROBERTA_HEAD, "tanh", _BERT_LAYERS),
    "xlm-roberta": Family(_ROBERTA_HEAD, "tanh", _BERT_LAYERS),
    "camembert": Family(_ROBERTA_HEAD, "tanh", _BERT_LAYERS),
    "electra": Family(_ROBERTA_HEAD, "gelu", _BERT_LAYERS),
    "mpnet": Family(_ROBERTA_HEAD, "tanh"),
    # The first DeBERTa masks attention with a number that bfloat16 cannot hold.
    "deberta": Family(_DEBERTA_HEAD, "gelu", bfloat16=False),
    "deberta-v2": Family(_DEBERTA_HEAD, "gelu"),
}


@dataclass(frozen=True)
class Layer:
    query: nn.Linear
    key: nn.Linear
    value: nn.Linear
    merge: nn.Linear
    attention_norm: nn.LayerNorm
    widen: nn.Linear
    narrow: nn.Linear
    output_norm: nn.LayerNorm


@dataclass(frozen=True)
class Anatomy:
    """`positions` starts at a row's first token, and includes the embedding of the first token type."""

    words: Tensor
    positions: Tensor
    embedding_norm: nn.LayerNorm
    layers: list[Layer]
    heads: int


def anatomy_of(backbone: Any) -> Anatomy | None:
    """The parts of a Hugging Face `backbone`, or None if it is not built like BERT."""
    config, family = backbone.config, FAMILIES.get(backbone.config.model_type)
    if family is None or family.layers is None or getattr(config, "is_decoder", False):
        return None
    activation = getattr(config, "hidden_act", None) or getattr(config, "activation", None)
    embeddings = backbone.embeddings
    if activation != "gelu" or embeddings.word_embeddings.embedding_dim != config.hidden_size:
        return None
    stack, *parts = family.layers
    positions = embeddings.position_embeddings.weight[_first_position(backbone) :]
    if hasattr(embeddings, "token_type_embeddings"):
        positions = positions + embeddings.token_type_embeddings.weight[0]
    layers = [Layer(*map(layer.get_submodule, parts)) for layer in backbone.get_submodule(stack)]
    return Anatomy(
        embeddings.word_embeddings.weight, positions, embeddings.LayerNorm, layers, config.num_attention_heads
    )


def most_tokens(backbone: Any) -> int | None:
    """The longest row that a Hugging Face `backbone` has positions for, or None if it has no such limit."""
    positions: int = getattr(backbone.config, "max_position_embeddings", -1)
    return positions - _first_position(backbone.base_model) if positions > 0 else None


def trains_in_bfloat16(backbone: Any) -> bool:
    family = FAMILIES.get(backbone.config.model_type)
    return family is not None and family.bfloat16


def _first_position(backbone: Any) -> int:
    """RoBERTa and its kin number their positions from just after the padding id."""
    embeddings = getattr(backbone, "embeddings", None)
    padding = getattr(embeddings, "padding_idx", None) if hasattr(embeddings, "position_embeddings") else None
    return 0 if padding is None else int(padding) + 1
