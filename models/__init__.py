"""Everything that runs at inference."""
