"""Gemini Live, on google-genai."""
