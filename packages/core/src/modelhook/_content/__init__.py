"""What is said: parts, messages, events and saved conversations."""
