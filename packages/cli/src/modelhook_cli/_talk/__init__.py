"""`modelhook run` and `modelhook chat`."""
