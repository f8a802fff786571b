"""Model families: all that is particular to BERT, RoBERTa and so on. To add one, add a line to `FAMILIES`.

A model of any other family runs whole, through transformers: see `network.WholeEncoder`.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Family:
    """`head` gives the paths of the two linear layers that read the first token, and `activation` what is between them.

    `layers` gives the path of the layer stack and then, in the order of `Layer`, those of a layer's parts. Only with
    them can it run in int8 or in CUDA graphs, or pause. `bfloat16` says whether the family trains in that format,
    and `int8` whether that changes so few labels that it is the default.
    """

    head: tuple[str, str]
    activation: str
    layers: tuple[str, ...] | None = None
    bfloat16: bool = True
    int8: bool = True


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
_DEBERTA_LAYERS = (
    "encoder.layer",
    *("attention.self.query_proj", "attention.self.key_proj", "attention.self.value_proj", "attention.output.dense"),
    *("attention.output.LayerNorm", "intermediate.dense", "output.dense", "output.LayerNorm"),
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
    "deberta-v2": Family(_DEBERTA_HEAD, "gelu", _DEBERTA_LAYERS, int8=False),  # v3 as well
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
class Distances:
    """DeBERTa's relative positions. A query's score for a key gains two terms, which depend on how far apart they are.

    Each term is the product of the query, or the key, with a row of a table. `query_rows[reach + d]` is the row for a
    query and the key `d` tokens after it, and `key_rows[reach + d]` that for a key and the query `d` tokens after it.
    """

    encoder: Any
    reach: int
    query_rows: Tensor
    key_rows: Tensor

    def tables(self, depth: int, scale: float) -> list[Tensor]:
        """The queries' and the keys' table (heads, rows, head width) in the layer at this `depth`, times `scale`."""
        attention, embeddings = self.encoder.layer[depth].attention.self, self.encoder.get_rel_embedding()
        names = ("key_proj", "query_proj") if attention.share_att_key else ("pos_key_proj", "pos_query_proj")
        tables = (scale * getattr(attention, name)(embeddings) for name in names)
        return [
            table.unflatten(1, (attention.num_attention_heads, -1)).transpose(0, 1).contiguous() for table in tables
        ]


@dataclass(frozen=True)
class Anatomy:
    """`positions` starts at a row's first token, and includes the embedding of the first token type."""

    words: Tensor
    positions: Tensor
    embedding_norm: nn.LayerNorm
    layers: list[Layer]
    heads: int
    distances: Distances | None

    @property
    def scale(self) -> float:
        """What attention scores are multiplied by. It allows for the number of their terms."""
        return float((self.words.shape[1] // self.heads * (3 if self.distances else 1)) ** -0.5)


def anatomy_of(backbone: Any) -> Anatomy | None:
    """The parts of a Hugging Face `backbone`, or None if it is not built like BERT."""
    config, family = backbone.config, FAMILIES.get(backbone.config.model_type)
    if family is None or family.layers is None or getattr(config, "is_decoder", False):
        return None
    activation = getattr(config, "hidden_act", None) or getattr(config, "activation", None)
    embeddings, words = backbone.embeddings, backbone.embeddings.word_embeddings.weight
    relative = family.layers is _DEBERTA_LAYERS
    if activation != "gelu" or words.shape[1] != config.hidden_size or (relative and not _is_usual_deberta(config)):
        return None
    stack, *parts = family.layers
    if embeddings.position_embeddings is None:
        positions = words.new_zeros(config.max_position_embeddings, config.hidden_size)
    else:
        positions = embeddings.position_embeddings.weight[_first_position(backbone) :]
    if getattr(embeddings, "token_type_embeddings", None):
        positions = positions + embeddings.token_type_embeddings.weight[0]
    layers = [Layer(*map(layer.get_submodule, parts)) for layer in backbone.get_submodule(stack)]
    distances = _distances(backbone.encoder, len(positions)) if relative else None
    return Anatomy(words, positions, embeddings.LayerNorm, layers, config.num_attention_heads, distances)


def _is_usual_deberta(config: Any) -> bool:
    """Whether it has both terms for distance and no convolution. Only the largest v2 models have one."""
    width = getattr(config, "attention_head_size", config.hidden_size // config.num_attention_heads)
    both_terms = config.relative_attention and set(config.pos_att_type or ()) == {"c2p", "p2c"}
    fills_width = width * config.num_attention_heads == config.hidden_size
    return bool(both_terms and fills_width and not getattr(config, "conv_kernel_size", 0))


def _distances(encoder: Any, reach: int) -> Distances:
    embeddings = encoder.rel_embeddings.weight
    buckets = encoder.get_rel_pos(torch.empty(1, 1), torch.empty(reach + 1, 1)).flatten()  # of the distances 0 to reach
    rows = (torch.cat([-buckets[1:].flip(0), buckets]) + len(embeddings) // 2).clamp(0, len(embeddings) - 1)
    return Distances(encoder, reach, rows.flip(0).to(embeddings.device), rows.to(embeddings.device))


def most_tokens(backbone: Any) -> int | None:
    """The longest row that a Hugging Face `backbone` has positions for, or None if it has no such limit."""
    positions: int = getattr(backbone.config, "max_position_embeddings", -1)
    return positions - _first_position(backbone.base_model) if positions > 0 else None


def trains_in_bfloat16(backbone: Any) -> bool:
    family = FAMILIES.get(backbone.config.model_type)
    return family is not None and family.bfloat16


def defaults_to_int8(backbone: Any) -> bool:
    family = FAMILIES.get(backbone.config.model_type)
    return family is None or family.int8


def _first_position(backbone: Any) -> int:
    """RoBERTa and its kin number their positions from just after the padding id."""
    embeddings = getattr(backbone, "embeddings", None)
    padding = getattr(embeddings, "padding_idx", None) if hasattr(embeddings, "position_embeddings") else None
    return 0 if padding is None else int(padding) + 1
