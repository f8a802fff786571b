"""Re-scoring files: survey the input, score it chunk by chunk into saved parts, then join the parts to the rows."""
