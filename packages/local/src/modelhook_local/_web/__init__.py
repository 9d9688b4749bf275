"""Reads the web pages that the user named."""
