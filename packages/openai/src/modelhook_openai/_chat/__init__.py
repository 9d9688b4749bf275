"""The chat completions protocol, which nearly every compatible server speaks."""
