"""Ordinary shapes of a product, drawn from a seed."""

import math
import random
from typing import NamedTuple

WIDTHS = (768, 1024, 1280, 1536, 2048, 2560, 3072, 4096, 5120, 8192)


class Shape(NamedTuple):
    family: str
    M: int
    N: int
    K: int
    transposed: bool  # B is stored by columns, as a layer's weights usually are

    def __str__(self):
        return f"{self.M}x{self.N}x{self.K}{' T' if self.transposed else ''}"


def draw(seed, count=30):
    """The five families take turns. Half of each has B transposed.

    One shape in three has sizes of any value, where those are free. The others have multiples of 8,
    which the libraries need for their fastest kernels.
    """
    generator = random.Random(seed)

    def between(low, high):
        size = math.exp(generator.uniform(math.log(low), math.log(high)))
        return max(low, round(size / unit) * unit)

    def layer():
        width = generator.choice(WIDTHS)
        wider, deeper = generator.choice(((1, 1), (3, 1), (4, 1), (1, 4)))
        return wider * width, deeper * width

    families = {
        "square": lambda: (between(304, 8000),) * 3,
        "layer": lambda: (between(128, 8192), *layer()),
        "few rows": lambda: (round(2 ** generator.uniform(-0.5, 7)), *layer()),
        "tall": lambda: (between(10_000, 200_000), between(16, 512), between(16, 512)),
        "long K": lambda: (between(16, 256), between(16, 256), between(10_000, 500_000)),
    }
    shapes = []
    for number in range(count):
        turn, family = number // len(families), list(families)[number % len(families)]
        unit = 1 if turn % 3 == 2 else 8
        shapes.append(Shape(family, *families[family](), transposed=turn % 2 == 1))
    return shapes
