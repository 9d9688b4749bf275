"""The endpoints in the style of OpenAI."""
