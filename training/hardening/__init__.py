"""Training the classifier's weights, and the recipes for doing so."""
