"""The worker process, and everything that is measured inside or around it."""
