import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from mc2f import Defender, UserError
from mc2f.models.classifier.pretrained import load_classifier, load_encoder
from mc2f.models.options import Device, Precision, Runtime
from mc2f.models.runtimes import Backend, Weights, open_runtime
from mc2f.models.runtimes.hardware import compute_threads
from mc2f.models.runtimes.onnx import products
from mc2f.models.runtimes.onnx import sessions as onnx_runtime
from mc2f.models.runtimes.reference import Reference
from tests import toy
from tests.models.runtimes.pauses import check_pauses

TEXTS = [text for text, _ in toy.reviews(40, seed=5)]
TORCH, ONNX, INT8 = (
    Backend(Device.CPU, Runtime.TORCH),
    Backend(Device.CPU, Runtime.ONNX, Precision.FP32),
    Backend(Device.CPU, Runtime.ONNX, Precision.INT8),
)
BF16 = Backend(precision=Precision.BF16)
DEBERTA_V3 = {"share_att_key": True, "position_biased_input": False, "norm_rel_ebd": "layer_norm"}


def opened(model, backend):
    return open_runtime(Weights.of(model.classifier, model.row_maker), backend)


def distance(found, right):
    return np.linalg.norm(found - right) / np.linalg.norm(right)


def rows_of(model):
    return [model.row_maker(text).rows[0] for text in TEXTS]


def test_bf16_is_close_to_fp32_and_no_text_changes_another(tmp_path):
    model = load_classifier(str(toy.save_model(tmp_path, num_hidden_layers=3, initializer_range=0.1)))
    rows, short = rows_of(model)[:12], opened(model, BF16)
    together, right = (each.encode(rows)["pooled"] for each in (short, opened(model, TORCH)))
    assert 1e-4 < distance(together, right) < 0.02
    assert np.array_equal(np.concatenate([short.encode([row])["pooled"] for row in rows]), together)
    assert np.array_equal(short.encode(short.pause(rows))["pooled"], together)
    with pytest.raises(UserError, match="only on torch on the CPU"):
        opened(model, replace(BF16, runtime=Runtime.ONNX))


@pytest.mark.parametrize(("layers", "stop"), [(1, 0), (2, 1), (4, 1), (6, 2), (12, 3), (24, 6)])
def test_rows_can_pause_after_a_quarter_of_the_layers(layers, stop, tmp_path):
    model = load_classifier(str(toy.save_model(tmp_path, num_hidden_layers=layers)))
    runtime = opened(model, TORCH)
    assert (runtime.layers, runtime.stop, model.classifier.encoder.stop) == (layers, stop, stop)


@pytest.mark.parametrize("backend", [TORCH, ONNX, INT8])
@pytest.mark.parametrize(
    ("family", "layers", "config"),
    [("bert", 6, {}), ("distilbert", 2, {}), ("roberta", 3, {}), ("deberta-v2", 2, {}), ("deberta-v2", 6, DEBERTA_V3)],
)
def test_paused_rows_hold_transformers_states_and_go_on_from_them(
    family, layers, config, backend, tmp_path, monkeypatch
):
    monkeypatch.setattr(onnx_runtime, "compute_threads", lambda: 2)
    model = load_classifier(
        str(toy.save_model(tmp_path, family, num_hidden_layers=layers, initializer_range=0.1, **config))
    )
    with torch.no_grad():  # they start at 0, where a graph that forgot one would pass
        for name, weight in model.classifier.named_parameters():
            weight += 0.1 * torch.randn_like(weight) * name.endswith("bias")
    runtime = opened(model, backend)
    check_pauses(runtime, model, rows_of(model), 0.03 if backend is INT8 else 1e-4, 0 if backend is INT8 else 1e-4)


def test_int8_is_close_and_no_text_changes_another(tmp_path, monkeypatch):
    monkeypatch.setattr(onnx_runtime, "compute_threads", lambda: 3)
    model = load_encoder(
        str(toy.save_model(tmp_path / "model", num_hidden_layers=3, initializer_range=0.1)), toy.LABELS
    )
    rows, runtime = rows_of(model), opened(model, INT8)
    together, exact = runtime.encode(rows)["pooled"], opened(model, TORCH).encode(rows)["pooled"]
    assert 1e-4 < distance(together, exact) < 0.02
    torch.testing.assert_close(
        np.concatenate([runtime.encode([row])["pooled"] for row in rows]), together, atol=1e-6, rtol=0
    )


@torch.no_grad()
def test_a_few_huge_weights_do_not_spoil_int8(tmp_path, monkeypatch):
    model = load_classifier(str(toy.save_model(tmp_path, intermediate_size=256, initializer_range=0.1)))
    (layer,) = model.classifier.encoder.anatomy.layers
    layer.narrow.weight[:, 7] *= 100
    layer.widen.bias[7] = -10  # it seldom fires
    rows, right = rows_of(model), opened(model, TORCH).encode(rows_of(model))["pooled"]

    def error(cache):
        monkeypatch.setenv("MC2F_CACHE_DIR", str(tmp_path / cache))
        return distance(opened(model, INT8).encode(rows)["pooled"], right)

    assert error("split") < 0.01
    monkeypatch.setattr(products, "_SPARE_UNITS", 0)
    with pytest.raises(UserError, match="reference outputs"):
        error("whole")


@pytest.mark.parametrize("inputs", [64, 63])
def test_no_two_neighbouring_products_overflow_16_bits(inputs):
    weight = torch.randn(500, inputs, generator=torch.Generator().manual_seed(0)).tanh()
    levels, scales = products._levels(weight)
    assert ((levels * scales - weight.T).abs() <= 0.501 * scales).all()
    for one_sign in (levels.clamp(min=0), -levels.clamp(max=0)):
        assert 30_000 < 255 * max(pair.sum(dim=0).max() for pair in one_sign.split(2)) < 2**15


@pytest.mark.parametrize("backend", [TORCH, ONNX, INT8])
@pytest.mark.parametrize("factor", [1.2, torch.nan])
def test_a_runtime_that_gives_wrong_numbers_is_refused(defender, backend, factor):
    weights = defender.bundle.weights
    wrong = {name: values * factor for name, values in weights.reference.features.items()}
    with pytest.raises(UserError, match="reference outputs"):
        open_runtime(replace(weights, reference=replace(weights.reference, features=wrong)), backend)


def test_auto_keeps_to_the_precision_of_the_thresholds(defender, capsys):
    weights = replace(defender.bundle.weights, calibrated_in=Precision.FP32)
    assert (defender.runtime.precision, open_runtime(weights, Backend(Device.CPU)).precision) == ("int8", "fp32")
    assert "warning" not in capsys.readouterr().err
    assert open_runtime(weights, INT8).precision == "int8"
    assert "thresholds were set in fp32" in capsys.readouterr().err


def test_deberta_runs_in_int8_only_if_asked_or_calibrated_so(tmp_path):
    model = load_classifier(str(toy.save_model(tmp_path, "deberta-v2", **DEBERTA_V3)))
    weights = Weights.of(model.classifier, model.row_maker)
    weights.reference.save(tmp_path / "reference")
    weights = replace(weights, reference=Reference.load(tmp_path / "reference"))
    auto, calibrated = Backend(Device.CPU), replace(weights, calibrated_in=Precision.INT8)
    cases = (weights, auto), (weights, INT8), (calibrated, auto)
    assert [open_runtime(*case).precision for case in cases] == ["fp32", "int8", "int8"]


def test_auto_says_so_when_it_gives_up_int8(defender, monkeypatch, capsys):
    from mc2f.models import runtimes

    monkeypatch.setitem(runtimes._TOLERANCE, Precision.INT8, 0)
    assert open_runtime(defender.bundle.weights, Backend(Device.CPU)).precision == "fp32"
    assert "so it runs in fp32" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("files", "threads"),
    [
        ({"cpu.max": "150000 100000"}, 2),
        ({"cpu.max": "max 100000"}, 64),
        ({"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
    ],
)
def test_threads_follow_the_cpu_quota_on_a_large_host(files, threads, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    monkeypatch.delenv("OMP_NUM_THREADS")
    (tmp_path / "cpu").mkdir()
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    assert compute_threads(tmp_path) == threads
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    assert compute_threads(tmp_path) == min(threads, 3)


@pytest.mark.slow
def test_a_restart_on_onnx_runtime_loads_no_torch(toy_bundle, screened_bundle):
    for bundle in (toy_bundle, screened_bundle):
        Defender.load(bundle, device="cpu")  # which fills the cache
    code = (
        "import sys, mc2f.server.lifecycle; from mc2f import Defender\n"
        "for bundle in sys.argv[1:]: Defender.load(bundle, device='cpu').warm_up()\n"
        "print({'torch', 'transformers', 'scipy', 'sklearn'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, toy_bundle, screened_bundle], text=True) == "set()\n"
