"""What each top-level statement of a Python file binds, reads and changes. Nothing is run."""

import ast
import dis
import inspect
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import CodeType

from ..core.errors import InputError
from . import effects

MOST_BROKEN = 200  # statements that are not Python
Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef

_ASKS_THE_USER = re.compile(r"\binput\(|\bargv\b|\bparse_args\(|\bstdin\b")
_STARTS_A_STATEMENT = re.compile(rb"(?!(?:else|elif|except|finally)\b)[^\s#)\]}]")


@dataclass(eq=False)
class Statement:
    node: ast.stmt
    conditional: bool  # it is under an `if`
    guarded: bool  # it is under `if __name__ == "__main__"`
    binds: set[str] = field(default_factory=set)
    reads: set[str] = field(default_factory=set)  # as it runs
    reads_later: set[str] = field(default_factory=set)  # when the functions in it are called
    changes: set[str] = field(default_factory=set)  # the names whose objects it alters as it runs
    changes_later: set[str] = field(default_factory=set)
    rebinds: set[str] = field(default_factory=set)  # the names that its functions declare `global`

    @property
    def defines(self) -> bool:
        return isinstance(self.node, Definition)

    @property
    def imports(self) -> bool:
        return isinstance(self.node, ast.Import | ast.ImportFrom)

    @property
    def replaces(self) -> bool:
        """What its names held before is gone."""
        simple = isinstance(self.node, ast.Assign | ast.AnnAssign) or self.defines
        return not self.conditional and (simple or isinstance(self.node, ast.ImportFrom))

    @property
    def asks_the_user(self) -> bool:
        return not self.defines and bool(_ASKS_THE_USER.search(ast.unparse(self.node)))


def parse(source: bytes, file: str) -> tuple[ast.Module, list[tuple[str, SyntaxError]]]:
    """The tree without the top-level statements that are not Python; and those, as text."""
    if b"\0" in source:
        raise InputError(f"{file} is not in an encoding that Python reads.", "Save it as UTF-8.")
    lines, broken = source.splitlines(keepends=True), list[tuple[str, SyntaxError]]()
    while True:
        try:
            with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
                return ast.parse(b"".join(lines), file), broken
        except SyntaxError as error:
            starts = [n for n, line in enumerate(lines) if _STARTS_A_STATEMENT.match(line)]
            first = max((n for n in starts if n < (error.lineno or 0)), default=None)
            if first is None or len(broken) == MOST_BROKEN:
                raise (broken[0][1] if broken else error) from None
            end = min((n for n in starts if n > first), default=len(lines))
            broken.append((b"".join(lines[first:end]).decode(errors="replace"), error))
            while first and lines[first - 1].startswith(b"@"):
                first -= 1
            lines[first:end] = [b"\n"] * (end - first)


def is_main_guard(node: ast.AST) -> bool:
    guards = ("__name__ == '__main__'", "'__main__' == __name__")
    return isinstance(node, ast.If) and ast.unparse(node.test).startswith(guards)


def statements(
    body: list[ast.stmt],
    harmless: frozenset[str] = frozenset(),
    tests: tuple[ast.expr, ...] = (),
    guarded: bool = False,
) -> Iterator[Statement]:
    """Those under an `if` count singly, and so does each name of an import.

    `harmless` names the methods that are known to change nothing.
    """
    body[:] = [part for node in body for part in _single_imports(node)]
    for node in body:
        if isinstance(node, ast.If):
            inside = tests if is_main_guard(node) else (*tests, node.test)
            yield from statements(node.body, harmless, inside, guarded or is_main_guard(node))
            yield from statements(node.orelse, harmless, inside, guarded)
        else:
            yield _analysed(Statement(node, bool(tests), guarded), tests, harmless)


def _single_imports(node: ast.stmt) -> list[ast.stmt]:
    if isinstance(node, ast.Import):
        return [ast.copy_location(ast.Import([name]), node) for name in node.names]
    if isinstance(node, ast.ImportFrom):
        parts = [ast.ImportFrom(node.module, [name], node.level) for name in node.names]
        return [ast.copy_location(part, node) for part in parts]
    return [node]


def _analysed(found: Statement, tests: tuple[ast.expr, ...], harmless: frozenset[str]) -> Statement:
    conditions: list[ast.stmt] = [ast.copy_location(ast.Expr(test), test) for test in tests]
    try:
        with warnings.catch_warnings(action="ignore"):
            code = compile(ast.Module([*conditions, found.node], []), "", "exec", dont_inherit=True)
    except SyntaxError:  # such as a `return` outside a function; running it would say so
        found.binds |= {getattr(found.node, "name", "")}
        return found
    _read_code(found, code, later=False)
    if isinstance(found.node, ast.Import | ast.ImportFrom):
        return found
    for node, later in effects.walk(found.node):
        (found.changes_later if later else found.changes).update(effects.changed_by(node, harmless))
    local_aliases = effects.aliases(found.node, inside_functions=True)
    found.changes_later = effects.with_owners(found.changes_later, local_aliases)
    found.changes_later &= found.reads_later | {effects.ANY_GLOBAL}
    found.rebinds = {
        name for node in ast.walk(found.node) if isinstance(node, ast.Global) for name in node.names
    }
    found.changes_later |= found.rebinds
    return found


def _read_code(found: Statement, code: CodeType, later: bool) -> None:
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_NAME", "LOAD_GLOBAL", "LOAD_FROM_DICT_OR_GLOBALS"):
            (found.reads_later if later else found.reads).add(step.argval)
        elif step.opname in ("STORE_NAME", "STORE_GLOBAL") and code.co_name == "<module>":
            found.binds.add(step.argval)
    for inner in filter(inspect.iscode, code.co_consts):
        is_function = inner.co_flags & inspect.CO_NEWLOCALS and not inner.co_name.endswith("comp>")
        _read_code(found, inner, later or (bool(is_function) and inner.co_name != "<genexpr>"))
