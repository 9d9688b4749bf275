"""The contract between the core and a model, and how models are found."""
