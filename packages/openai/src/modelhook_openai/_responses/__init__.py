"""The Responses protocol, which OpenAI's current models need."""
