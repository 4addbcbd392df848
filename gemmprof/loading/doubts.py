"""Tell a failure that may be due to a guess of ours from one that is the kernel's own."""

import re

from ..backends.reach import names_in, python_function
from ..core import names
from ..core.convention import Convention
from .candidates import Candidates
from .roles import args_remedy

_NAMED_LIKE_A_SIZE = re.compile(r"[mnk]|(mat(rix)?)?(size|dim|n)")


def doubt(candidates: Candidates, convention: Convention, confirmed: bool) -> str | None:
    """How to settle what we only guessed; None if nothing was. `confirmed`: a probe passed."""
    settings, kernel = candidates.case.settings, candidates.kernel
    roles_are_stated = "args" in candidates.flags
    if fixed := _fixed_size(candidates):
        return f"It reads {fixed[0]} = {fixed[1]} from its file, so try --N {fixed[1]}."
    if unknown := [*convention.guessed, *([] if confirmed else candidates.without_a_value)]:
        flags = " ".join(f"--param {name}=VALUE" for name in unknown)
        return f"Give the right values with {flags}."
    extras = [name for name, role in convention.roles.items() if role == "None"]
    if extras and not (confirmed or roles_are_stated):
        return f"gemmprof checks a plain product, so {extras[0]} got None. Give it a default."
    launch_is_stated = (
        settings.block or settings.grid or kernel.spec.launch or candidates.own_launch
    )
    if candidates.launch_hints and not (candidates.launch_hints.certain or launch_is_stated):
        return "Give its launch shape with --block and --grid."
    is_plain = convention == candidates.usual
    if confirmed or is_plain or roles_are_stated or candidates.reader.is_certain:
        return None
    return args_remedy(kernel)


def _fixed_size(candidates: Candidates) -> tuple[str, int] | None:
    """A global that is named like a size, and is none of this problem's."""
    function, problem = python_function(candidates.kernel.function), candidates.problem
    for name in names_in(function.__code__) if function else ():
        value = function.__globals__.get(name)
        is_size = type(value) is int and _NAMED_LIKE_A_SIZE.fullmatch(names.squeezed(name))
        is_a_tile = name in candidates.usage.steps
        if is_size and not is_a_tile and value not in (problem.M, problem.N, problem.K):
            return name, value
    return None
