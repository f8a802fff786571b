"""How robust a classifier really is: the worst case over many attacks, with and without its defence."""
