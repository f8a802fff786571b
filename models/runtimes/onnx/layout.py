"""The files of an exported encoder."""

import json
from dataclasses import asdict, dataclass
from enum import StrEnum
from pathlib import Path
from typing import Self

HEAD = "head.safetensors"
_LAYOUT = "layout.json"


class GraphKind(StrEnum):
    PACKED = "packed"  # the fast graph, built from the model's parts
    PADDED = "padded"  # traced, for any batch
    UNPADDED = "unpadded"  # traced, for batches whose rows are equally long
    NONE = "none"  # the model cannot be traced


@dataclass(frozen=True)
class Layout:
    """What an exported folder holds: a graph of this `kind` for the `layers` on each side of the `stop`."""

    kind: GraphKind
    layers: int
    stop: int

    @classmethod
    def read(cls, folder: Path) -> Self:
        stored = json.loads((folder / _LAYOUT).read_bytes())
        return cls(GraphKind(stored["kind"]), stored["layers"], stored["stop"])

    def write(self, folder: Path) -> None:
        (folder / _LAYOUT).write_text(json.dumps(asdict(self)))


def graph_file(folder: Path, start: int = 0) -> Path:
    """The graph in a `folder` that goes on from the depth `start`. Its weights are beside it."""
    return folder / f"from{start}.onnx"


def weights_name(graph: Path) -> str:
    return graph.with_suffix(".bin").name
