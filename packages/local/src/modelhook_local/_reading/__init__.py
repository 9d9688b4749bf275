"""Turns text, HTML and PDF documents into text."""
