"""A BERT-like encoder as an ONNX graph that does no work on padding, and none that pooling would discard.

Tokens lie end to end. Only attention and pooling tell rows apart, in a loop over runs of equal length.
"""

from collections.abc import Callable

from onnx import ModelProto, TensorProto, helper
from torch import Tensor, nn

from mc2f.models.classifier.families import Anatomy
from mc2f.models.classifier.head import MIDDLE, POOLED, Pooling
from mc2f.models.classifier.network import middle_depth
from mc2f.models.runtimes.onnx.builder import MICROSOFT, Graph
from mc2f.models.runtimes.onnx.products import Product, Products

# Gives a run's part of a value as (rows, tokens, width); of a value with one token a row if the flag is set.
Cut = Callable[[str, bool], str]

_END = 2**62  # a slice's bound that lies past any end


def packed_model(
    anatomy: Anatomy, pooling: Pooling, products: Products, start: int, end: int, *, half_words: bool
) -> ModelProto:
    """The stage from the depth `start` to `end`. The first reads ids, the last gives features, and others states.

    With `half_words`, the word embeddings, which are most of an int8 graph's bytes, are stored in float16.
    """
    builder, last = _Builder(anatomy, products), len(anatomy.layers)
    graph, value = builder.graph, helper.make_tensor_value_info
    inputs = [value("runs", TensorProto.INT64, [None, 5, 1]), value("firsts", TensorProto.INT64, [None])]
    if start:
        inputs.append(value("states", TensorProto.FLOAT, [None, builder.width]))
        states = {start: "states"}
    else:
        inputs += [value(name, TensorProto.INT64, [None]) for name in ("ids", "positions")]
        words = graph("Gather", anatomy.words.half() if half_words else anatomy.words, "ids")
        words, places = graph("Cast", words, to=TensorProto.FLOAT), graph("Gather", anatomy.positions, "positions")
        states = {0: builder.norm((words, anatomy.words.new_zeros(builder.width)), places, anatomy.embedding_norm)}
    for depth in range(start, end):
        first_only = pooling == "first" and depth + 1 == last
        states[depth + 1] = builder.layer(states[depth], depth, first_only=first_only)
    results = {"following": states[end]}
    if end == last:
        pooled = states[end] if pooling == "first" else builder.mean(states[end])
        results = {POOLED: pooled, MIDDLE: builder.mean(states[middle_depth(last)])}
    outputs = [
        value(graph("Identity", result, output=name), TensorProto.FLOAT, [None, builder.width])
        for name, result in results.items()
    ]
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid(MICROSOFT, 1)]
    return helper.make_model(graph.finish(inputs, outputs), opset_imports=opsets, ir_version=10)


class _Builder:
    def __init__(self, anatomy: Anatomy, products: Products) -> None:
        self.graph = Graph()
        self.width = anatomy.words.shape[1]
        self._anatomy = anatomy
        self._products = products

    def layer(self, states: str, depth: int, *, first_only: bool) -> str:
        graph, products, anatomy, layer = self.graph, self._products, self._anatomy, self._anatomy.layers[depth]
        if first_only:
            key, value = products(graph, states, layer.key, layer.value)
            states = graph("Gather", states, "firsts")
            (query,) = products(graph, states, layer.query)
        else:
            query, key, value = products(graph, states, layer.query, layer.key, layer.value)
        # The values' bias passes through attention unchanged. Without distances, the keys' cancels in the softmax.
        queries, keys = graph("Add", *query), graph("Add", *key) if anatomy.distances else key[0]

        def attend(body: Graph, cut: Cut) -> str:
            operands = [cut(queries, first_only), cut(keys, False), cut(value[0], False)]
            if anatomy.distances:
                operands += "", "", self._distance_scores(body, depth, *operands[:2])
            return body("MultiHeadAttention", *operands, num_heads=anatomy.heads, scale=anatomy.scale, domain=MICROSOFT)

        (merged,) = products(graph, self._by_run(attend), layer.merge, bias=value[1])
        states = self.norm(merged, states, layer.attention_norm)
        (wide,) = products(graph, states, layer.widen)
        (narrow,) = products(graph, graph("BiasGelu", *wide, domain=MICROSOFT), layer.narrow, after_gelu=True)
        return self.norm(narrow, states, layer.output_norm)

    def _distance_scores(self, body: Graph, depth: int, queries: str, keys: str) -> str:
        """The two terms that `Distances` adds to the attention scores of a run, as `layers.py` computes them."""
        distances, heads = self._anatomy.distances, self._anatomy.heads
        assert distances
        query_count, key_count = (body("Shape", vectors, start=1, end=2) for vectors in (queries, keys))

        def by_distance(vectors: str, table: Tensor, rows: Tensor, tokens: str, others: str) -> str:
            bounds = body("Sub", [distances.reach], tokens), body("Add", [distances.reach], others)
            near = body("Gather", self.graph.constant(table), body("Slice", rows, *bounds), axis=1)
            by_head = body("Transpose", body("Reshape", vectors, [0, 0, heads, -1]), perm=[0, 2, 1, 3])
            flat = body("Reshape", body("FusedMatMul", by_head, near, transB=1, domain=MICROSOFT), [0, 0, -1])
            lines = body("Concat", [0, 0], tokens, [-1], axis=0)
            return body("Slice", body("Reshape", body("Slice", flat, tokens, [_END], [2]), lines), [0], others, [3])

        query_table, key_table = distances.tables(depth, self._anatomy.scale)
        of_queries = by_distance(queries, query_table, distances.query_rows, query_count, key_count)
        of_keys = by_distance(keys, key_table, distances.key_rows, key_count, query_count)
        return body("Add", of_queries, body("Transpose", of_keys, perm=[0, 1, 3, 2]))

    def norm(self, product: Product, skip: str, norm: nn.LayerNorm) -> str:
        """ONNX Runtime's SkipLayerNormalization, which would do all this, takes three times as long."""
        total = self.graph("Add", self.graph("Add", *product), skip)
        return self.graph("LayerNormalization", total, norm.weight, norm.bias, epsilon=norm.eps)

    def mean(self, states: str) -> str:
        return self._by_run(lambda body, cut: body("ReduceMean", cut(states, False), [1]))

    def _by_run(self, compute: Callable[[Graph, Cut], str]) -> str:
        """Compute on each run, and join the results as (tokens or rows, width)."""
        graph, body = self.graph, Graph(self.graph)
        turn, going, parts = body.name(), body.name(), body.name()
        run = body("Gather", "runs", turn)
        *bounds, rows = (body("Gather", run, field) for field in range(5))
        shape = body("Concat", rows, [-1, self.width], axis=0)

        def cut(value: str, by_row: bool) -> str:
            return body("Reshape", body("Slice", value, *(bounds[2:] if by_row else bounds[:2])), shape)

        more = body("SequenceInsert", parts, body("Reshape", compute(body, cut), [-1, self.width]))
        scalar, sequence = helper.make_tensor_value_info, helper.make_tensor_sequence_value_info
        loop = body.finish(
            [
                scalar(turn, TensorProto.INT64, []),
                scalar(going, TensorProto.BOOL, []),
                sequence(parts, TensorProto.FLOAT, None),
            ],
            [scalar(body("Identity", going), TensorProto.BOOL, []), sequence(more, TensorProto.FLOAT, None)],
        )
        turns = graph("Gather", graph("Shape", "runs"), 0)
        return graph("ConcatFromSequence", graph("Loop", turns, True, graph("SequenceEmpty"), body=loop), axis=0)
