from dataclasses import replace

import pytest
import torch

from mc2f import Defender, UserError
from mc2f.models import runtimes
from mc2f.models.options import Device, Precision
from mc2f.models.runtimes import Backend, open_runtime
from mc2f.models.runtimes.bfloat16 import Bfloat16Runtime
from mc2f.models.runtimes.onnx.runtime import PackedRuntime
from tests import toy


def test_bf16_is_close_to_fp32_and_no_text_changes_another(tmp_path):
    folder = toy.save_model(tmp_path / "model", num_hidden_layers=3, initializer_range=0.1)
    short, exact = (
        Defender.from_classifier(folder, device="cpu", runtime="torch", precision=each) for each in ("bf16", "fp32")
    )
    rows = [short.tokenize(text).rows[0] for text, _ in toy.reviews(12, seed=5)]
    together, right = (each.runtime.encode(rows)["pooled"] for each in (short, exact))
    assert 1e-4 < (together - right).norm() / right.norm() < 0.02
    assert torch.equal(torch.cat([short.runtime.encode([row])["pooled"] for row in rows]), together)
    with pytest.raises(UserError, match="only on torch on the CPU"):
        Defender.from_classifier(folder, runtime="onnx", precision="bf16")


@pytest.mark.parametrize(
    ("amx", "calibrated_in", "unfit", "slower", "chosen"),
    [
        (True, "int8", [], PackedRuntime, "int8"),
        (True, "int8", ["int8"], PackedRuntime, "bf16"),
        (True, "int8", ["int8"], Bfloat16Runtime, "fp32"),
        (True, "int8", ["int8", "bf16"], PackedRuntime, "fp32"),
        (True, "fp32", [], PackedRuntime, "fp32"),
        (False, "int8", ["int8"], PackedRuntime, "fp32"),
    ],
)
def test_auto_takes_the_fastest_precision_that_fits(defender, monkeypatch, amx, calibrated_in, unfit, slower, chosen):
    opened = runtimes._open

    def open_spoilt(weights, backend):
        runtime = opened(weights, backend)
        if runtime.precision in unfit:
            encode = runtime.encode
            runtime.encode = lambda rows: {name: 2 * values for name, values in encode(rows).items()}
        return runtime

    monkeypatch.setattr(runtimes, "_open", open_spoilt)
    monkeypatch.setattr(runtimes, "has_amx", lambda: amx)
    monkeypatch.setattr(runtimes.bfloat16, "_seconds", lambda runtime, rows: 2 if isinstance(runtime, slower) else 1)
    weights = replace(defender.bundle.weights, calibrated_in=Precision(calibrated_in))
    assert open_runtime(weights, Backend(Device.CPU)).precision == chosen
