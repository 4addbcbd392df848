"""Facts about this machine, and its measured ceilings."""
