"""What every runtime with a stop must do."""

import torch

from mc2f.models.classifier.rows import pad


def in_torch(features):
    return {name: torch.from_numpy(values) for name, values in features.items()}


@torch.no_grad()
def check_pauses(runtime, model, rows, rounding, drift):
    """States and features are within `rounding` of transformers', and no pause moves a feature by more than `drift`."""
    encoder, whole = model.classifier.encoder.eval(), in_torch(runtime.encode(rows))
    for name, right in encoder(*pad(rows)).items():
        assert (whole[name] - right).norm() <= rounding * right.norm()
    ids, mask = pad(rows)
    layers = encoder.backbone(input_ids=ids, attention_mask=mask, output_hidden_states=True).hidden_states
    paused, depth = runtime.pause(rows), runtime.stop
    assert [(each.row, each.depth, len(each.states)) for each in paused] == [(row, depth, len(row)) for row in rows]
    states, right = torch.cat([torch.as_tensor(each.states) for each in paused]).cpu(), layers[depth][mask.bool()]
    assert (states - right).norm() <= rounding * right.norm()
    mixed = [(rows, paused)[place % 2][place] for place in range(len(rows))]
    for given in (paused, mixed, runtime.pause(mixed)):
        torch.testing.assert_close(in_torch(runtime.encode(given)), whole, atol=drift, rtol=0)
    alone = torch.cat([in_torch(runtime.encode(runtime.pause([row])))["pooled"] for row in rows[:5]])
    torch.testing.assert_close(alone, whole["pooled"][:5], atol=drift, rtol=0)
