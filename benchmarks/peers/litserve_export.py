"""A classifier for each of the peers' engines, by their makers' own tools: `litserve_export.py MODEL < texts.json`."""

import json
import os
import sys

os.environ.update(ORT_DISABLE_TELEMETRY="1", OPENVINO_TELEMETRY_OPTOUT="1", NNCF_CI="1")  # or they would report home

import nncf
import openvino
import torch
from litserve_peer import folder_of
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.transformers.optimizer import optimize_model
from transformers import AutoModelForSequenceClassification, AutoTokenizer

NAMES = ["input_ids", "attention_mask"]
# Without VNNI, both makers advise weights of 7 bits, since products of 8 saturate. It costs no speed.
SEVEN_BITS = not any(map(torch.cpu.get_capabilities().get, ("avx512_vnni", "avx_vnni")))


class Logits(torch.nn.Module):
    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, input_ids, attention_mask):
        return self.network(input_ids=input_ids, attention_mask=attention_mask).logits


def to_onnx(network, example, folder):
    plain, axes = str(folder / "float.onnx"), {name: {0: "rows", 1: "tokens"} for name in NAMES}
    network.set_attn_implementation("eager")
    torch.onnx.export(Logits(network).eval(), example, plain, input_names=NAMES, dynamic_axes=axes, dynamo=False)
    config = network.config
    fused = optimize_model(plain, "bert", config.num_attention_heads, config.hidden_size, fusions(), opt_level=0)
    print(fused.get_fused_operator_statistics())
    fused.save_model_to_file(plain)
    extra = {"DefaultTensorType": 1, "MatMulConstBOnly": True}
    quantize_dynamic(plain, folder / "int8.onnx", per_channel=True, reduce_range=SEVEN_BITS, extra_options=extra)


def fusions():
    from onnxruntime.transformers.fusion_options import FusionOptions

    options = FusionOptions("bert")
    options.enable_skip_layer_norm = options.enable_bias_skip_layer_norm = False  # slower than its parts
    return options


def to_openvino(network, example, samples, folder):
    model = openvino.convert_model(Logits(network).eval(), example_input=example, input=[[-1, -1], [-1, -1]])
    openvino.save_model(model, folder / "float.xml", compress_to_fp16=False)
    fix = nncf.OverflowFix.ENABLE if SEVEN_BITS else nncf.OverflowFix.DISABLE
    quantized = nncf.quantize(
        model,
        nncf.Dataset(samples),
        model_type=nncf.ModelType.TRANSFORMER,
        subset_size=len(samples),
        advanced_parameters=nncf.AdvancedQuantizationParameters(overflow_fix=fix),
    )
    openvino.save_model(quantized, folder / "int8.xml", compress_to_fp16=False)


def main(model):
    folder, texts = folder_of(model), json.load(sys.stdin)
    if (folder / "tokenizer.json").exists():
        return
    folder.mkdir(parents=True, exist_ok=True)
    words, network = AutoTokenizer.from_pretrained(model), AutoModelForSequenceClassification.from_pretrained(model)
    example = tuple(map(words(texts[:2], padding=True, truncation=True, return_tensors="pt").get, NAMES))
    samples = [list(map(words([text], truncation=True, return_tensors="np").get, NAMES)) for text in texts]
    to_openvino(network, example, samples, folder)
    to_onnx(network, example, folder)
    network.config.save_pretrained(folder)
    words.save_pretrained(folder)


if __name__ == "__main__":
    with torch.no_grad():
        main(sys.argv[1])
