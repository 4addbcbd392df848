"""Matrix addition: the memory-bound contrast, where no loop order can buy much."""
