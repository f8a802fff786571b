"""The classifier: its encoder, head and task, and the model families that it can come from."""
