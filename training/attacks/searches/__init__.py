"""Searches. Each yields drafts and is sent their progress; the driver stops it at a win or at the budget."""
