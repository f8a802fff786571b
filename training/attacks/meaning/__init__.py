"""The judge of meaning: whether a person who read the attacked text would still give the original label."""
