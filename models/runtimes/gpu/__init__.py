"""The encoder on a GPU. Its features come back to the host, where the head and the whole defence run."""
