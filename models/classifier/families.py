"""Where the parts of a BERT-like transformer are, whatever its family calls them."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

_BERT = (
    "encoder.layer",
    *("attention.self.query", "attention.self.key", "attention.self.value", "attention.output.dense"),
    *("attention.output.LayerNorm", "intermediate.dense", "output.dense", "output.LayerNorm"),
)
_DISTILBERT = (
    "transformer.layer",
    *("attention.q_lin", "attention.k_lin", "attention.v_lin", "attention.out_lin"),
    *("sa_layer_norm", "ffn.lin1", "ffn.lin2", "output_layer_norm"),
)
_PATHS = {"distilbert": _DISTILBERT} | dict.fromkeys(("bert", "roberta", "xlm-roberta", "camembert"), _BERT)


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
    """None for a transformer of another build, such as DeBERTa with its relative attention."""
    config, embeddings = backbone.config, backbone.embeddings
    activation = getattr(config, "hidden_act", None) or getattr(config, "activation", None)
    if config.model_type not in _PATHS or activation != "gelu" or getattr(config, "is_decoder", False):
        return None
    stack, *parts = _PATHS[config.model_type]
    positions = embeddings.position_embeddings.weight[getattr(embeddings, "padding_idx", -1) + 1 :]
    if hasattr(embeddings, "token_type_embeddings"):
        positions = positions + embeddings.token_type_embeddings.weight[0]
    layers = [Layer(*map(layer.get_submodule, parts)) for layer in backbone.get_submodule(stack)]
    return Anatomy(
        embeddings.word_embeddings.weight, positions, embeddings.LayerNorm, layers, config.num_attention_heads
    )
