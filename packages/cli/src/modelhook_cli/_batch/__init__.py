"""`modelhook batch`."""
