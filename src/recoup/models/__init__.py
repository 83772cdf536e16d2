"""The Model type, and one file for each family of models."""
