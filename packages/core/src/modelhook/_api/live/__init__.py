"""Live sessions: speech, text and images both ways over one lasting connection, with tools."""
