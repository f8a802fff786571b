import math

import numpy as np
import torch
from torch import nn

from mc2f.models.classifier.head import Head
from mc2f.models.classifier.network import TrainableHead
from mc2f.models.manifold.space import Space
from mc2f.training.correction.patcher import Patcher


def test_a_patch_moves_its_row_and_its_like_and_leaves_the_rest_bit_for_bit(tmp_path):
    torch.manual_seed(0)
    features = (3 + torch.randn(2000, 50, dtype=torch.float64) * torch.linspace(1, 0.3, 50)).numpy()
    head, space = TrainableHead(nn.Linear(50, 16), nn.Linear(16, 3)).frozen(), Space.fit(features, 20)
    patcher = Patcher(head, space, features[1:1000])
    rows, shift = np.stack([features[0], 0.8 * features[0] + 0.2 * features[1]]), np.array([5.0, 0, -2])
    patcher.add(rows[0], shift, math.inf)
    (in_torch := TrainableHead.of(patcher.head)).save(tmp_path / "head")
    patched = Head.load(tmp_path / "head")
    assert np.allclose(patched(rows), head(rows) + shift)
    assert np.allclose(in_torch(torch.tensor(rows).float()).detach(), patched(rows), atol=1e-4)
    assert (patched(features[1000:]) != head(features[1000:])).any(axis=1).sum() <= 8

    near = Patcher(head, space, features[:0])
    near.add(rows[0], shift, near.distances(rows[0], near.points(rows[1:])).item())
    assert np.allclose(near.head(rows) - head(rows), [shift, 0 * shift], atol=1e-6)
