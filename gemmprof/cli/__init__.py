"""One file a command: parse flags, call the API, print."""
