"""The figures in words and pictures, for a reader who has five minutes."""
