"""Choose the statements of a script that some of its names need, and leave its demo out."""

import ast
import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from ..core.storage import as_text
from . import statements as syntax
from .statements import ANY_GLOBAL, Statement

Need = tuple[str, int]  # a name, and the place in the file at which it is read
_PROCESS = {"os", "sys", "site", "warnings"}  # their settings reach every other package


class Script:
    """A Python file, read but not run."""

    def __init__(self, path: Path) -> None:
        self.path, self.source = path, path.read_bytes()
        self.shown = as_text(str(path))  # LLVM's line tables need valid text
        self.tree, self.broken = syntax.parse(self.source, self.shown)
        self.statements = list(syntax.statements(self.tree.body))
        self.binders: dict[str, list[Statement]] = {}
        self.readers: dict[str, list[Statement]] = {}
        for statement in self.statements:
            for name in statement.reads | statement.reads_later:
                self.readers.setdefault(name, []).append(statement)
            for name in statement.binds:
                self.binders.setdefault(name, []).append(statement)
        self.place = {statement: index for index, statement in enumerate(self.statements)}

    @cached_property
    def packages(self) -> dict[str, str]:
        """The package that each imported name comes from; empty for a relative import."""
        found = {}
        for node in ast.walk(self.tree):
            for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
                module = (
                    alias.name
                    if isinstance(node, ast.Import)
                    else getattr(node, "module", "") or ""
                )
                package = "" if getattr(node, "level", 0) else module.partition(".")[0]
                found[alias.asname or alias.name.partition(".")[0]] = package
        return found

    def functions(self, names: Iterable[str]) -> list[Statement]:
        """The definitions of these names, and of all that they name in turn."""
        found: dict[Statement, None] = {}
        queue = list(names)
        while queue:
            for statement in self.binders.get(queue.pop(), ()):
                if statement.defines and statement not in found:
                    found[statement] = None
                    queue += statement.reads_later
        return list(found)


class Selection:
    """The statements that `wanted` needs. `is_kernel`: any use of those names is a demo."""

    def __init__(self, script: Script, wanted: set[str], is_kernel: bool) -> None:
        self.script, self.kept, self.needed = script, set[Statement](), set[str]()
        self.wanted = wanted
        self._resolved: set[Need] = set()
        defined = {name for one in script.statements if one.defines for name in one.binds}
        self._demo = self._users_of(wanted if is_kernel else wanted & defined)
        self._own = set(script.functions(wanted))  # these the kernel calls by itself
        end = len(script.statements)
        self._need([(name, end) for name in wanted])
        if any({"globals", "eval"} & one.reads_later for one in self._own):  # it may want any name
            demo = {
                name
                for one in script.statements
                if one in self._demo or one.guarded
                for name in one.binds
            }
            self._need([(name, end) for name in script.binders.keys() - demo])
        while more := [one for one in self._skipped if self._has_a_needed_effect(one)]:
            self._need([need for statement in more for need in self._keep(statement)])
        for text, error in script.broken:
            bound = re.match(r"(?:def |class )?\s*(\w+)\s*[(:=]", text)
            if bound and bound[1] in self.needed - {"print"}:
                raise error

    @property
    def _skipped(self) -> list[Statement]:
        """What is left out and is no demo for certain."""
        return [
            one
            for one in self.script.statements
            if not (one in self.kept or one in self._demo or one.guarded)
        ]

    @property
    def in_doubt(self) -> bool:
        """Something was left out that may have had an effect of a kind that cannot be seen."""
        return any(
            isinstance(node, ast.Expr)
            and isinstance(node.value, ast.Call)
            and syntax.root(node.value) not in ("print", "plt")
            for one in self._skipped
            if not one.defines
            for node in ast.walk(one.node)
        ) or any(self.script.functions(one.reads) for one in self._skipped if not one.defines)

    def _users_of(self, wanted: set[str]) -> set[Statement]:
        """The statements that call one of these names, directly or not, or use what that gave."""
        queue, users = list(wanted), set[Statement]()
        while queue:
            for statement in set(self.script.readers.get(queue.pop(), ())) - users:
                users.add(statement)
                queue += statement.binds if statement.defines else ()
        return {one for one in users if not (one.defines or _sets_up(one, wanted))}

    def _need(self, needs: list[Need]) -> None:
        """Keep what gives each name its value at that place, and all that this needs in turn."""
        while needs:
            if (need := needs.pop()) in self._resolved:
                continue
            self._resolved.add(need)
            name, before = need
            self.needed.add(name)
            earlier = [
                s for s in self.script.binders.get(name, ()) if self.script.place[s] < before
            ]
            least = min((self._reluctance(one, name) for one in earlier), default=0)
            for statement in reversed(earlier):
                if self._reluctance(statement, name) == least:
                    needs += self._keep(statement)
                    if statement.replaces:
                        break

    def _reluctance(self, statement: Statement, name: str) -> int:
        """A name is taken from a demo only where nothing else gives it a value."""
        target = getattr(statement.node, "target", None) if _is_loop(statement.node) else None
        counts = target and any(getattr(part, "id", None) == name for part in ast.walk(target))
        if statement in self._demo or counts or statement.asks_the_user:
            return 2
        return int(statement.guarded)

    def _keep(self, statement: Statement) -> list[Need]:
        if statement in self.kept:
            return []
        self.kept.add(statement)
        here, end = self.script.place[statement], len(self.script.statements)
        # The functions that it calls see the values of this moment.
        now = statement.reads.union(
            *(one.reads_later for one in self.script.functions(statement.reads))
        )
        return [(name, here) for name in now] + [(name, end) for name in statement.reads_later]

    def _has_a_needed_effect(self, statement: Statement) -> bool:
        script = self.script
        if statement.imports:
            return self._imports_for_effect(statement)
        called = [one for one in script.functions(statement.reads) if one not in self._own]
        changed = statement.changes.union(*(one.changes_later for one in called))
        if isinstance(statement.node, ast.Expr) and any(
            syntax.changes_an_argument(one.node) for one in script.functions(statement.reads)
        ):
            changed |= {name for name in statement.reads if not script.functions([name])}
        configured = syntax.set_up_by(statement.node)
        for one in called:
            if not any(map(_is_loop, ast.walk(one.node))):
                configured |= syntax.set_up_by(one.node, inside_functions=True)
        return (
            ANY_GLOBAL in changed
            or bool((changed & self.needed) - script.packages.keys())
            or any(script.packages.get(name) in self._packages | _PROCESS for name in configured)
        )

    def _imports_for_effect(self, statement: Statement) -> bool:
        """A star, a `__future__`, a submodule, or a module that is imported and never named."""
        node = statement.node
        assert isinstance(node, ast.Import | ast.ImportFrom)
        alias, module = node.names[0], getattr(node, "module", None)
        if module == "__future__" or alias.name == "*":
            return True
        # `from numba import cuda` is also what makes `numba.cuda` work.
        package, *inside = (f"{module}.{alias.name}" if module else alias.name).split(".")
        if package in self._packages and self._attributes.intersection(inside):
            return True
        is_plain = isinstance(node, ast.Import) and not alias.asname
        return is_plain and not statement.binds & self.script.readers.keys()

    @property
    def _packages(self) -> set[str]:
        """Those that the statements kept so far use."""
        return {package for name, package in self.script.packages.items() if name in self.needed}

    @property
    def _attributes(self) -> set[str]:
        nodes = (node for statement in self.kept for node in ast.walk(statement.node))
        return {node.attr for node in nodes if isinstance(node, ast.Attribute)}


def _is_loop(node: ast.AST) -> bool:
    return isinstance(node, ast.For | ast.While)


def _sets_up(statement: Statement, wanted: set[str]) -> bool:
    """It makes or adjusts the kernel, as `f = njit(f)` and `f.tile = 64` do."""
    return bool(statement.binds & wanted or syntax.set_up_by(statement.node) & wanted)
