"""Early verdicts: plainly harmless texts leave the encoder after a few layers."""
