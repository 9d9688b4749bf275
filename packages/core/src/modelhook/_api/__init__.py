"""The ways to call a model."""
