"""Plain data, errors and storage. Imports nothing else of gemmprof."""
