"""The requests to a model: generation, embeddings and token counts."""
