import math

import torch
from torch import nn

from mc2f.models.classifier.head import Head
from mc2f.models.manifold.space import Space
from mc2f.training.correction.patcher import Patcher


@torch.no_grad()
def test_a_patch_moves_its_row_and_its_like_and_leaves_the_rest_bit_for_bit(tmp_path):
    torch.manual_seed(0)
    features = 3 + torch.randn(2000, 50, dtype=torch.float64) * torch.linspace(1, 0.3, 50)
    head = Head(nn.Linear(50, 16), nn.Linear(16, 3)).double()
    patcher = Patcher(head, Space(50, 20).double().fit(features), features[1:1000])
    rows, shift = torch.stack([features[0], features[0].lerp(features[1], 0.2)]), torch.tensor([5.0, 0, -2]).double()
    patcher.add(rows[0], shift, math.inf)
    patcher.head.float().save(tmp_path / "head")
    patched = Head.load(tmp_path / "head").double()
    assert torch.allclose(patched(rows), head(rows) + shift)
    assert (patched(features[1000:]) != head(features[1000:])).any(dim=1).sum() <= 8

    near = Patcher(head, Space(50, 20).double().fit(features), features[:0])
    near.add(rows[0], shift, float(near.distances(rows[0], rows[1:])))
    assert torch.allclose(near.head(rows) - head(rows), torch.stack([shift, 0 * shift]), atol=1e-6)
