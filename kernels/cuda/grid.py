"""Launch arithmetic shared by the CUDA ladder."""


def blocks(size: int, block: int) -> int:
    """How many blocks cover `size`."""
    return -(-size // block)
