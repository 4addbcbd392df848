"""Plain data, errors and storage. Imports nothing else of gemmprof."""

VERSION = "0.1.0"
