"""The process in which kernels run, and the parent's side of it."""
