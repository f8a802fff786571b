"""What training knows about words: counts, synonyms and the word purifier's moves."""
