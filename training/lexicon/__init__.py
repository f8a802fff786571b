"""What training knows about words: counts, synonyms and the word mover's moves."""
