"""The scoring side: the HTTP service, and re-scoring of files."""
