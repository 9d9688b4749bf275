"""The web page: its files, and the endpoints that only it uses."""
