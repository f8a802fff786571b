"""A test that takes `gpu` runs on a pretended GPU, and again on a real one under `make gpu`."""

from contextlib import nullcontext
from dataclasses import replace

import pytest
import torch

from mc2f import Defender, UserError
from mc2f.models import runtimes
from mc2f.models.classifier.pretrained import load_classifier
from mc2f.models.options import Device, Precision, Runtime
from mc2f.models.runtimes import Backend, Weights, open_runtime, resolve_backend
from mc2f.models.runtimes.gpu import device
from mc2f.models.runtimes.layers import Layers
from mc2f.models.runtimes.onnx import sessions as onnx
from mc2f.models.runtimes.onnx.export import export
from tests import toy
from tests.models.runtimes.pauses import check_pauses

pytestmark = pytest.mark.slow

TEXTS = [text for text, _ in toy.reviews(40, seed=5)]


@pytest.fixture(scope="module")
def exact(toy_bundle):
    return Defender.load(toy_bundle, device="cpu", runtime="torch")


def check(gpu, exact, texts, error):
    for found, expected in zip(gpu.classify(texts), exact.classify(texts), strict=True):
        assert found.probs == pytest.approx(expected.probs, abs=error)


@pytest.mark.parametrize(("precision", "chosen", "error"), [("auto", "fp16", 0.03), ("fp32", "fp32", 1e-3)])
def test_a_gpu_gives_the_cpus_verdicts_and_purifies(toy_bundle, exact, unlikely, gpu, precision, chosen, error, capsys):
    defender = Defender.load(toy_bundle, precision=precision)
    assert (defender.runtime.device, defender.runtime.precision) == ("cuda", chosen)
    defender.warm_up()
    for texts in (TEXTS, TEXTS[::-1], TEXTS[:1], [text.replace("the", "a") for text in TEXTS]):
        check(defender, exact, texts, error)
    assert any(verdict.detection.converged for verdict in defender.classify(unlikely))
    assert "warning" not in capsys.readouterr().err


@pytest.mark.parametrize("family", ["bert", "distilbert", "roberta", "deberta-v2", "opt"])
def test_each_pass_of_a_batch_has_its_own_features(family, tmp_path, gpu, capsys, monkeypatch):
    monkeypatch.setitem(toy.FAMILIES, "opt", {"ffn_dim": 64, "word_embed_proj_dim": 16})  # its features differ in width
    model = load_classifier(str(toy.save_model(tmp_path, family)))
    weights, rows = Weights.of(model.classifier, model.row_maker), [model.row_maker(text).rows[0] for text in TEXTS]
    expected = open_runtime(weights, Backend(Device.CPU, Runtime.TORCH)).encode(rows)
    encoder = open_runtime(weights, Backend(Device.CUDA, precision=Precision.FP32))
    encoder.batch_tokens = 48  # so that passes repeat a shape
    torch.testing.assert_close(encoder.encode(rows), expected, atol=1e-3, rtol=0)
    assert "warning" not in capsys.readouterr().err


def test_even_the_first_batch_is_all_replays_within_the_budget_and_one_wait(toy_bundle, fake_gpu):
    encoder = Defender.load(toy_bundle).runtime
    rows = [(5,) * length for length in range(3, 65) for _ in range(9)]
    fake_gpu.waits = fake_gpu.replays = 0
    encoder.encode(rows)
    assert (fake_gpu.waits, fake_gpu.replays) == (1, len(list(encoder.batches(rows)))) > (1, 4)
    assert max(height * width for (height, width), *_ in encoder._graphs) <= encoder.batch_tokens


def test_a_model_outlives_the_graphs_of_another(toy_bundle, exact, gpu):
    old, new = (Defender.load(toy_bundle, precision="fp32") for _ in range(2))
    for defender in (old, new):
        defender.classify(TEXTS)
    del old
    device.release_memory()
    check(new, exact, TEXTS, 1e-3)


def test_a_capture_that_fails_leaves_only_its_own_shape_eager(toy_bundle, exact, gpu, monkeypatch, capsys):
    embed = Layers.embed
    monkeypatch.setattr(
        Layers, "embed", lambda self, ids: embed(self, ids + (ids.shape[1] == 16 and ids.min().item() < 0))
    )
    defender = Defender.load(toy_bundle, precision="fp32")
    check(defender, exact, TEXTS, 1e-3)
    assert capsys.readouterr().err.count("3 of 12 CUDA graphs failed") == 1
    assert {width for (_, width), *_ in defender.runtime._graphs} == {32, 64, 66}


@pytest.mark.parametrize("family", ["bert", "deberta-v2"])
def test_rows_pause_on_the_gpu_and_go_on(family, tmp_path, gpu, capsys):
    model = load_classifier(str(toy.save_model(tmp_path, family, num_hidden_layers=6, initializer_range=0.1)))
    rows = [model.row_maker(text).rows[0] for text in TEXTS]
    encoder = open_runtime(
        Weights.of(model.classifier, model.row_maker), Backend(Device.CUDA, precision=Precision.FP32)
    )
    assert encoder.pause(rows)[0].states.is_cuda
    check_pauses(encoder, model, rows, 1e-3, 1e-3)
    assert "warning" not in capsys.readouterr().err


def test_half_precision_needs_the_reference_and_thresholds_that_allow_for_rounding(exact, gpu, monkeypatch, capsys):
    def chosen(calibrated_in):
        return open_runtime(replace(exact.bundle.weights, calibrated_in=calibrated_in), Backend()).precision

    assert list(map(chosen, (None, Precision.INT8, Precision.FP16, Precision.FP32))) == ["fp16"] * 3 + ["fp32"]
    monkeypatch.setitem(runtimes._TOLERANCE, Precision.FP16, 0)
    assert (chosen(None), "so it runs in fp32" in capsys.readouterr().err) == ("fp32", True)


@pytest.fixture(scope="module")
def traced(exact, tmp_path_factory):
    """The graph for a GPU. It is made beforehand, since torch cannot trace while a GPU is pretended."""
    folder = tmp_path_factory.mktemp("graph")
    export(exact.bundle.weights, Backend(Device.CUDA, Runtime.ONNX, Precision.FP32), folder)
    return folder


def test_onnx_runtime_reads_and_writes_on_the_gpu(toy_bundle, exact, traced, gpu, monkeypatch):
    monkeypatch.setattr(onnx, "cached", lambda *_: nullcontext(traced))
    if gpu:  # its CPU provider stands in, and finds the pretended GPU's tensors at the same addresses
        monkeypatch.setitem(onnx._PROVIDERS, Device.CUDA, "CPUExecutionProvider")
        make = onnx.onnxruntime.OrtDevice.make
        monkeypatch.setattr(onnx.onnxruntime.OrtDevice, "make", lambda kind, *rest: make("cpu", *rest))
    defender = Defender.load(toy_bundle, device="cuda", runtime="onnx")
    assert (defender.runtime.name, defender.runtime.device) == ("onnx", "cuda")
    check(defender, exact, TEXTS, 1e-3)


def test_auto_passes_over_a_gpu_that_torch_has_no_kernels_for(fake_gpu, capsys):
    fake_gpu.fault = "CUDA error: no kernel image is available for execution on the device\nFor debugging consider"
    assert resolve_backend(Backend()).device == resolve_backend(Backend()).device == "cpu"
    assert len(capsys.readouterr().err.splitlines()) == 1
    with pytest.raises(UserError, match=r"no kernel image.*Turing"):
        resolve_backend(Backend(Device.CUDA))


def test_a_tensor_left_on_the_cpu_fails_and_only_a_lasting_error_loses_the_gpu(toy_bundle, fake_gpu, monkeypatch):
    defender = Defender.load(toy_bundle)
    monkeypatch.setattr(defender.runtime, "upload", lambda values: values.cuda() * torch.ones(values.shape))
    with pytest.raises(UserError, match="same device"):
        defender.classify(TEXTS)
    assert not device.LOST.is_set()
    fake_gpu.fault = "CUDA error: an illegal memory access was encountered"
    with pytest.raises(UserError, match="the GPU has failed"):
        defender.classify(TEXTS)
    assert device.LOST.is_set()


@pytest.mark.cuda
@pytest.mark.hub
def test_the_shipped_bundle_runs_in_half_precision_whatever_the_batch(capsys):
    gpu, cpu = Defender.load(), Defender.load(device="cpu", runtime="torch")
    texts = ["a gorgeous , witty film .", "it never comes to life , and the last hour is a chore .", *TEXTS]
    together, alone = gpu.classify(texts), [gpu.classify([text])[0] for text in texts]
    assert (gpu.runtime.precision, "warning" in capsys.readouterr().err) == ("fp16", False)
    for others in (alone, cpu.classify(texts)):
        close = [one.probs == pytest.approx(other.probs, abs=0.01) for one, other in zip(together, others, strict=True)]
        assert sum(close) >= len(texts) - 1  # one may lie at the detector's threshold
