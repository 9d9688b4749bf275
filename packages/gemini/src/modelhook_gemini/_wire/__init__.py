"""Gemini's JSON to and from the core's types. No I/O."""
