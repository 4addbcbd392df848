"""Compiler output: capture, parsers, and the graph model that they share."""
