"""The MC²F paper's model of clean text: subspace, metric, flow and purifier."""
