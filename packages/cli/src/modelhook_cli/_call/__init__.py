"""From flags to the arguments of a call, and from its reply to data and files."""
