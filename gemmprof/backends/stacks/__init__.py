"""One file a stack: how to recognise it, and what it can do. None imports its stack."""
