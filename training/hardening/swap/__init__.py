"""The default recipe, which holds the classifier's answers steady under word swaps."""
