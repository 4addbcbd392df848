"""From a reference to a callable, and to the ways in which it might be called."""
