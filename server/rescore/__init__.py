"""Re-scoring files: survey the input, score it chunk by chunk into checkpoints, then join the scores to the rows."""
