"""HTTP: who may ask, what is read, and how an answer is sent."""
