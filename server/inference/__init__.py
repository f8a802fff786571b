"""The models of a running server: their queues and workers, and reloading them."""
