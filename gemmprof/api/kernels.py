from .. import backends
from ..core import catalogue
from ..core.inventory import Ladder, Rung


def kernels() -> Ladder:
    """The built-in kernels, and which of them can run here."""
    rungs = []
    for entry in catalogue.ladder().values():
        obstacle = backends.obstacle(entry.backend)
        reason = f"{obstacle.cause} {obstacle.remedy}" if obstacle else None
        rungs.append(Rung(entry.name, entry.backend, entry.op, entry.summary, not obstacle, reason))
    return Ladder(kernels=rungs, other_names=[*catalogue.ALIASES, *catalogue.TEXTBOOK])
