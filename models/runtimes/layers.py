"""A BERT-like encoder in torch, a few layers at a time. No step asks the host, so a CUDA graph can hold any of them."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from mc2f.models.classifier.families import Anatomy
from mc2f.models.classifier.head import MIDDLE, POOLED, Features, Pooling
from mc2f.models.classifier.network import masked_mean, middle_depth


class Layers:
    """States are (rows, tokens, hidden). A mask is (rows, tokens), and 0 on the padding at each row's end."""

    def __init__(self, anatomy: Anatomy, pooling: Pooling) -> None:
        self._anatomy, self._pooling = anatomy, pooling
        distances, depths = anatomy.distances, range(len(anatomy.layers))
        self._tables = [distances.tables(depth, anatomy.scale) for depth in depths] if distances else []

    def embed(self, ids: Tensor) -> Tensor:
        """The states of token `ids` before the first layer."""
        anatomy = self._anatomy
        words = functional.embedding(ids, anatomy.words)
        states: Tensor = anatomy.embedding_norm(words + anatomy.positions[: ids.shape[1]])
        return states

    def advance(self, states: Tensor, mask: Tensor, start: int, end: int) -> Tensor:
        """From the `states` at the depth `start` to those at the depth `end`."""
        for depth in range(start, end):
            states = self._layer(depth, states, states, mask)
        return states

    def finish(self, states: Tensor, mask: Tensor, start: int) -> Features:
        """From the `states` at the depth `start` to the features."""
        layers = len(self._anatomy.layers)
        middle = self.advance(states, mask, start, middle_depth(layers))
        states = self.advance(middle, mask, middle_depth(layers), layers - 1)
        if self._pooling == "first":  # the other tokens' last states would be thrown away
            pooled = self._layer(layers - 1, states[:, :1], states, mask)[:, 0]
        else:
            pooled = masked_mean(self._layer(layers - 1, states, states, mask), mask)
        return {POOLED: pooled, MIDDLE: masked_mean(middle, mask)}

    def _layer(self, depth: int, wanted: Tensor, states: Tensor, mask: Tensor) -> Tensor:
        """The next states of the `wanted` tokens, which are the first of all `states`."""
        layer = self._anatomy.layers[depth]
        query, key, value = map(self._by_head, (layer.query(wanted), layer.key(states), layer.value(states)))
        bias = mask[:, None, None].bool()
        if distances := self._anatomy.distances:
            (query_table, key_table), reach = self._tables[depth], distances.reach
            queries, keys = query.shape[2], key.shape[2]
            of_queries = _by_distance(query, query_table[:, distances.query_rows[reach - queries : reach + keys]])
            of_keys = _by_distance(key, key_table[:, distances.key_rows[reach - keys : reach + queries]])
            bias = torch.where(bias, of_queries + of_keys.mT, -torch.inf)
        attended = functional.scaled_dot_product_attention(query, key, value, bias, scale=self._anatomy.scale)
        wanted = layer.attention_norm(wanted + layer.merge(attended.transpose(1, 2).flatten(2)))
        following: Tensor = layer.output_norm(wanted + layer.narrow(functional.gelu(layer.widen(wanted))))
        return following

    def _by_head(self, states: Tensor) -> Tensor:
        return states.reshape(*states.shape[:-1], self._anatomy.heads, -1).transpose(-3, -2)


def _by_distance(vectors: Tensor, table: Tensor) -> Tensor:
    """The products (rows, heads, tokens, others) of each token's vector with the `table`'s row for each other token.

    The table is for the distances from -tokens to others - 1. Reading its products in lines that are one shorter
    shifts each token's line by one more place, which turns distances into positions (Huang et al. 2018).
    """
    tokens, distances = vectors.shape[2], table.shape[1]
    shifted = (vectors @ table.mT).flatten(2)[..., tokens:].reshape(*vectors.shape[:3], distances - 1)
    return shifted[..., : distances - tokens]


def padded_states(states: Sequence[Tensor], mask: Tensor) -> Tensor:
    """The rows' `states` in the shape of their `mask`, by two kernels however many they are.

    Padding repeats its own row's last token, so that a row that is not finite spoils no other.
    """
    places = mask[: len(states)].flatten().cumsum(0) - 1
    return torch.cat(list(states))[places].view(len(states), mask.shape[1], -1)


def unpadded_states(states: Tensor, lengths: Sequence[int]) -> Sequence[Tensor]:
    """Views of the padded `states` of rows that have these `lengths`."""
    sizes = [size for length in lengths for size in (length, states.shape[1] - length)]
    return states.flatten(0, 1).split_with_sizes(sizes)[::2]
