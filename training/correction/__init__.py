"""Teaching a bundle its corrections, while all else that it does stays as it is."""
