"""The one measuring path: `path` in the parent, `session` in the worker."""
