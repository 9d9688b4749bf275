"""What is kept at Google: files, File Search stores and caches."""
