import numpy as np
import torch
from torch import nn

from mc2f.models.screen.read_outs import WIDTH, ReadOut, tabled


def test_features_are_those_of_a_convolution_over_each_row_alone():
    torch.manual_seed(0)
    convolution = nn.Conv1d(WIDTH, WIDTH, 3, padding=1, padding_mode="replicate")
    rows = [torch.rand(length, WIDTH) for length in (4, 1, 2, 9)]
    with torch.no_grad():
        mixed = [(row + convolution(row.T).T).relu() for row in rows]
        right = torch.stack([torch.cat([each.amax(0), each.mean(0)]) for each in mixed])
        weights = {"context.weight": convolution.weight.mT.flatten(1), "context.bias": convolution.bias.detach()}
    units, lengths = torch.cat(rows), list(map(len, rows))
    torch.testing.assert_close(ReadOut(weights).features(units, lengths), right)
    in_numpy = ReadOut({name: value.numpy() for name, value in weights.items()})
    np.testing.assert_allclose(in_numpy.features(units.numpy(), lengths), right, atol=1e-5)


def test_the_floor_is_the_highest_logit_of_any_token_of_each_row():
    weights = {"floor.weight": np.array([[1.0, 0.0], [-1.0, 2.0]]), "floor.bias": np.array([0.0, -3.0])}
    units, right = np.array([[1.0, 0.0], [0.0, 2.0], [4.0, 1.0]]), [[1, 1], [4, -5]]
    assert ReadOut(weights).floor(units, [2, 1]).tolist() == right
    in_torch = ReadOut({name: torch.from_numpy(value) for name, value in weights.items()})
    assert in_torch.floor(torch.from_numpy(units), [2, 1]).tolist() == right


def test_a_table_keeps_each_unit_within_half_a_level():
    units = np.random.default_rng(0).normal(size=(500, WIDTH)).clip(min=0) * np.arange(WIDTH)
    table = tabled({"tokens.weight": units}, units)
    assert table.keys() == {"table.levels", "table.steps"}
    assert (abs(table["table.levels"] * table["table.steps"] - units) <= units.max(axis=0) / 509).all()
