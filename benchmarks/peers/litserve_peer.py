"""The base model on LitServe: `litserve_peer.py torch|onnx WORKERS PORT`, in the peer's own environment."""

import os
import sys
import tempfile
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import litserve
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
GRAPH = Path(tempfile.gettempdir(), "mc2f-bench-peer.onnx")
CHARACTERS_A_PASS = 1200


class Classifier(litserve.LitAPI):
    """Batches across requests, and sorts each batch by length so that little of it is padding."""

    def setup(self, device):
        threads = len(os.sched_getaffinity(0)) // int(sys.argv[2])
        torch.set_num_threads(threads)
        self.tokenizer = AutoTokenizer.from_pretrained(MODEL)
        if sys.argv[1] == "onnx":
            import onnxruntime

            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = threads
            session = onnxruntime.InferenceSession(GRAPH, options, providers=["CPUExecutionProvider"])
            self.run = lambda **inputs: torch.from_numpy(
                session.run(None, {k: v.numpy() for k, v in inputs.items()})[0]
            )
        else:
            model = AutoModelForSequenceClassification.from_pretrained(MODEL).eval()
            self.run = lambda **inputs: model(**inputs).logits

    def decode_request(self, request):
        return request["input"]

    @torch.inference_mode()
    def predict(self, requests):
        texts, probs = sorted({text for request in requests for text in request}, key=len), {}
        while texts:
            size = max(1, min(8, CHARACTERS_A_PASS // len(texts[-1])))
            texts, part = texts[:-size], texts[-size:]
            inputs = self.tokenizer(part, padding=True, truncation=True, return_tensors="pt")
            logits = self.run(input_ids=inputs["input_ids"], attention_mask=inputs["attention_mask"])
            probs.update(zip(part, logits.softmax(dim=1).tolist(), strict=True))
        return [{"probs": [probs[text] for text in request]} for request in requests]


def export():
    from onnxruntime.transformers.optimizer import optimize_model

    model, ids = AutoModelForSequenceClassification.from_pretrained(MODEL, return_dict=False), torch.ones(2, 5).long()
    names, axes = ["input_ids", "attention_mask"], {0: "rows", 1: "tokens"}
    torch.onnx.export(model.eval(), (ids, ids.clone()), GRAPH, input_names=names, dynamic_shapes=(axes, axes))
    optimize_model(str(GRAPH), "bert", num_heads=12, hidden_size=768, opt_level=0).save_model_to_file(str(GRAPH))


if __name__ == "__main__":
    if sys.argv[1] == "onnx" and not GRAPH.exists():
        export()
    api = Classifier(max_batch_size=8, batch_timeout=0.001, api_path="/classify")
    litserve.LitServer(api, accelerator="cpu", workers_per_device=int(sys.argv[2]), timeout=False).run(
        host="127.0.0.1", port=int(sys.argv[3]), num_api_servers=1, log_level="warning", generate_client_file=False
    )
