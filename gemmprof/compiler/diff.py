"""Differences between dumps, apart from how their temporaries happen to be numbered."""

import difflib
import re
from collections.abc import Iterator

from ..core.dumps import PassChange

_NOISE = re.compile(
    r",? !(?:dbg|llvm\.loop|noalias|alias\.scope) !\d+|\s+\[(?:'[^']*'(?:, )?)*\]$|\s+(?:;|"
    r"#|//) .*|/\*[0-9a-f]+\*/"
)
_SKIPPED = re.compile(
    r"\s*(?:$|!|\.loc|\.file|\.cfi|\.Ltmp|\$L__tmp|//|;|# %bb|#\s{2,}(?:in|Parent|Child|=>)|"
    r"---|@|attributes)"
)
_NUMBERED = re.compile(
    r"_ZN[\w.]+|0x[0-9a-f]{8,}|Var\([^)]*\)|(?:[%$]|\.L|\bU?[RP](?=\d))\"?[\w.$]*\"?|\b[A-Za-z_]\w*(?:\.\d+)+"
    r"|^\"?[\w.]+\"?(?=:$)|(?<=label )\d+|(?<=jump )\d+|(?<=^    branch ).*"
)
_PASS = re.compile(r"^-*(\S+): \w+: AFTER ([\w ]+)-*$", re.MULTILINE)


def _lines(text: str) -> list[str]:
    return [_NOISE.sub("", line).rstrip() for line in text.split("\n") if not _SKIPPED.match(line)]


def _shape(line: str) -> str:
    """The line with the numbers taken out of its generated names."""

    def plain(name: re.Match[str]) -> str:
        return (
            name[0][:3]
            if name[0].startswith(("_ZN", "0x", "Var("))
            else re.sub(r"\.?\d+", "", name[0])
        )

    return " ".join(_NUMBERED.sub(plain, line).split())


def difference(before: str, after: str, names: tuple[str, str]) -> str:
    """A unified diff; empty if only numbering differs."""
    old, new = _lines(before), _lines(after)
    matcher = difflib.SequenceMatcher(None, [*map(_shape, old)], [*map(_shape, new)])
    lines = []
    for group in matcher.get_grouped_opcodes():
        (_, a, _, b, _), (_, _, a_end, _, b_end) = group[0], group[-1]
        lines.append(f"@@ -{a + 1},{a_end - a} +{b + 1},{b_end - b} @@")
        for tag, i, i_end, j, j_end in group:
            lines += [(" " if tag == "equal" else "-") + line for line in old[i:i_end]]
            lines += [] if tag == "equal" else [f"+{line}" for line in new[j:j_end]]
    return "\n".join([f"--- {names[0]}", f"+++ {names[1]}", *lines, ""]) if lines else ""


def pass_changes(print_after: str) -> Iterator[PassChange]:
    """For each pass after a function's first, what it did to the IR."""
    parts = _PASS.split(print_after)
    previous: dict[str, str] = {}
    for function, name, listing in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        if function in previous and name != "translate_bytecode":
            text = difference(previous[function], listing, (f"before {name}", f"after {name}"))
            signs = [line[:1] for line in text.split("\n")[2:]]
            short = function.rpartition(".")[2]
            yield PassChange(short, name, signs.count("+"), signs.count("-"), text)
        previous[function] = listing
