"""The encoder as an ONNX graph: building it, caching it and running it."""
