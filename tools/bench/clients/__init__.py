"""One file a contender, each with the same five functions. Anything reusable is built once, untimed."""
