"""One call on behalf of a client, whatever its protocol."""
