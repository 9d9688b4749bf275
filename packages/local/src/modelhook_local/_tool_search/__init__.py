"""Chooses among many tools."""
