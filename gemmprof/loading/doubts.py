"""Tell a failure that may be due to a guess of ours from one that is the kernel's own."""

from ..core.convention import LEADING_DIMENSIONS, SIZES, Convention
from .attempts import Attempts
from .candidates import Candidates
from .roles import args_remedy


def doubt(candidates: Candidates, convention: Convention, confirmed: bool) -> str | None:
    """How to settle what we only guessed; None if nothing was. `confirmed`: a probe passed."""
    settings, kernel = candidates.case.settings, candidates.kernel
    roles_are_stated = "args" in candidates.flags
    if fixed := candidates.fixed_size:
        return f"It reads {fixed[0]} = {fixed[1]} from its file, so try --N {fixed[1]}."
    if unknown := [*convention.guessed, *([] if confirmed else candidates.without_a_value)]:
        flags = " ".join(f"--param {name}=VALUE" for name in unknown)
        return f"Give the right values with {flags}."
    if convention.alpha != 1 and "alpha" not in convention.roles.values():
        return "None of its arguments gets alpha. Leave out --alpha, or name one with --args."
    extras = [name for name, role in convention.roles.items() if role == "None"]
    if extras and not (confirmed or roles_are_stated):
        return f"gemmprof checks a plain product, so {extras[0]} got None. Give it a default."
    launch_is_stated = (
        settings.block or settings.grid or kernel.spec.launch or candidates.own_launch
    ) or candidates.found_launches
    if candidates.launch_hints and not (candidates.launch_hints.certain or launch_is_stated):
        return "Give its launch shape with --block and --grid."
    if guess := _guess_about_c(candidates, convention, confirmed):
        return guess
    is_plain = convention == candidates.usual
    if confirmed or is_plain or roles_are_stated or candidates.reader.is_certain:
        return None
    return args_remedy(kernel)


def _guess_about_c(candidates: Candidates, convention: Convention, confirmed: bool) -> str | None:
    function, settings = candidates.kernel.function, candidates.case.settings
    is_sized_by_us = getattr(function, "local_arguments", 0) or (
        convention.launch and convention.launch.shared_bytes
    )
    if is_sized_by_us and not settings.dynamic_shared:
        return "It may need more shared memory than it got. Give --dynamic-shared BYTES."
    if not candidates.is_native or confirmed:
        return None
    has_crashed = Attempts.key(convention, None) in candidates.case.fatal_attempts
    if function.is_lent_memory and has_crashed:
        return "Its containers are lent their memory, so it must not resize or replace them."
    takes_a_size = {*SIZES, *LEADING_DIMENSIONS} & {*convention.roles.values()}
    if not (takes_a_size or function.finds_its_shapes):
        return "It takes no size, so give the one that it is written for with --N."
    if not getattr(function, "is_typed", True) and not settings.dtype:
        return "It got floats. If it takes doubles, pass --dtype float64."
    return None
