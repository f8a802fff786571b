"""The review page: a person gives the texts of an audit file their right labels. See docs/training.md."""
