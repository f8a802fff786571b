"""What training knows about words: counts, synonyms and repairs."""
