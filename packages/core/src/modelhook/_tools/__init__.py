"""What a function looks like to a model."""
