"""From a text to encoder rows: normalising it, reading it, and cutting it into windows and passages."""
