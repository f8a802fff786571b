import pytest
import torch
from torch import nn

from mc2f.models.classifier.head import Head
from mc2f.models.manifold.space import Space
from mc2f.training.correction.patches import Patcher


@pytest.mark.parametrize("activation", ["relu", "gelu", "tanh", None])
@torch.no_grad()
def test_a_patch_moves_its_row_and_its_like_and_neither_its_opponent_nor_the_rest(activation):
    torch.manual_seed(0)
    features = 3 + torch.randn(1000, 200, dtype=torch.float64) * torch.linspace(1, 0.3, 200)
    layers = [nn.Linear(200, 16), nn.Linear(16, 3)] if activation else [nn.Linear(200, 3, bias=False)]
    head = Head(*layers, activation=activation or "tanh").double()
    patcher = Patcher(head, Space(200, 20).double().fit(features), features[:0])
    row, like, opponent = features[0], features[0].lerp(features[1], 0.1), features[0].lerp(features[2], 0.2)
    shift = torch.tensor([5.0, 0, -2]).double()
    patcher.add(row, shift, opponent[None])
    patched = patcher.patched_head().double()
    for moved in (row, like):
        assert torch.allclose(patched(moved), head(moved) + shift, atol=0.02)
        assert torch.allclose(patcher.logits(moved), head(moved) + shift)
    assert torch.allclose(patched(opponent), head(opponent), atol=1e-3)
    assert ((patched(features[3:]) - head(features[3:])).abs().amax(dim=1) < 1e-2).double().mean() > 0.9

    alone = Patcher(head, patcher.space, features[:0])
    alone.add(row, shift, features[:0])
    assert torch.allclose(alone.patched_head().double()(features[1:]), head(features[1:]), atol=1e-2)
