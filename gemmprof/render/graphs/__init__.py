"""Control flow through Graphviz."""
