"""Search in files, by words and by meaning."""
