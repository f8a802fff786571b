"""A classifier on LitServe: `litserve_peer.py MODEL ENGINE WORKERS PORT`, in the peer's own environment.

`litserve_export.py` makes the files that it serves. Only the transformers engine imports torch.
"""

import json
import os
import sys
from pathlib import Path

os.environ.update(ORT_DISABLE_TELEMETRY="1", OPENVINO_TELEMETRY_OPTOUT="1")

import litserve
import numpy as np
from tokenizers import Tokenizer

PASS_TOKENS = 512


def folder_of(model):
    return Path(".peers/exports", model.replace("/", "--"))


def transformers_engine(model, threads):
    import torch
    from transformers import AutoModelForSequenceClassification

    torch.set_num_threads(threads)
    network = AutoModelForSequenceClassification.from_pretrained(model).eval()
    return torch.inference_mode()(lambda *inputs: network(*map(torch.from_numpy, inputs)).logits.numpy())


def onnx_engine(path, threads):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options, disabled_optimizers=["SkipLayerNormFusion"])
    return lambda ids, mask: session.run(None, {"input_ids": ids, "attention_mask": mask})[0]


def openvino_engine(path, threads):
    import openvino

    # Pinned, every worker would take the same core.
    settings = {"INFERENCE_NUM_THREADS": threads, "PERFORMANCE_HINT": "LATENCY", "ENABLE_CPU_PINNING": False}
    request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
    return lambda *inputs: request.infer(inputs, share_inputs=True)[0]


class Classifier(litserve.LitAPI):
    """Batches across requests, and sorts each batch by length so that little of it is padding."""

    def setup(self, device):
        model, engine, workers = sys.argv[1:4]
        folder, threads = folder_of(model), len(os.sched_getaffinity(0)) // int(workers)
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(512)
        config = json.loads((folder / "config.json").read_text())
        self.multi_label = config.get("problem_type") == "multi_label_classification"
        if engine == "transformers":
            self.run = transformers_engine(model, threads)
        else:
            self.run = (onnx_engine if engine.endswith(".onnx") else openvino_engine)(folder / engine, threads)

    def decode_request(self, request):
        return request["input"]

    def predict(self, requests):
        rows = [each.ids for each in self.tokenizer.encode_batch_fast([text for texts in requests for text in texts])]
        waiting, items = sorted(range(len(rows)), key=lambda index: len(rows[index])), {}
        while waiting:
            longest = len(rows[waiting[-1]])
            # A row that would be over a quarter padding waits for a later pass.
            size = max(1, PASS_TOKENS // longest)
            part = [index for index in waiting[-size:] if len(rows[index]) >= min(0.75 * longest, longest - 6)]
            del waiting[-len(part) :]
            ids = np.array([rows[index] + [0] * (longest - len(rows[index])) for index in part])
            mask = np.array([np.arange(longest) < len(rows[index]) for index in part], np.int64)
            odds = np.exp(self.run(ids, mask))
            probs = odds / (1 + odds if self.multi_label else odds.sum(axis=1, keepdims=True))
            items.update(zip(part, probs.tolist(), strict=True))
        ordered = ({"probs": items[index]} for index in range(len(rows)))
        return [{"data": [next(ordered) for _ in texts]} for texts in requests]


if __name__ == "__main__":
    api = Classifier(max_batch_size=16, batch_timeout=0.001, api_path="/classify")
    litserve.LitServer(api, accelerator="cpu", workers_per_device=int(sys.argv[3]), timeout=False).run(
        host="127.0.0.1", port=int(sys.argv[4]), num_api_servers=1, log_level="warning", generate_client_file=False
    )
