"""What the defence does to a text before the tokenizer sees it: undo disguises, mend slips, repair rare words."""
