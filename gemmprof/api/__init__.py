"""One function a command. The package root exports them."""
