"""How Google is reached: addresses, credentials and the SDK."""
