"""What a piece of code may change: which objects, and which libraries' settings."""

import ast
import re
from collections.abc import Iterator

ANY_GLOBAL = "globals"  # among the names that code changes: it may bind any name

# Calls and decorators that set a library up, which code then relies on without naming them.
_SETS_UP = re.compile(
    r"(?:.*\.)?(?:(?:path|environ|config)\.(?:insert|append|extend|update|setdefault)|"
    r"(?:set_|enable|disable|register|use_|load_|select_|overload|lower_|add_dll)\w*|"
    r"addsitedir|putenv|chdir|define|impl|type_callable|(?:custom|triton)_op|"
    r"(?:filter|simple)(?:warnings|filter))"
)
# Methods that give a part of their object, and those that only read it or report.
_GIVES_A_PART = ("get", "setdefault", "items", "values", "view", "reshape", "ravel")
_ONLY_READS = re.compile(
    r"get|items|keys|values|copy|format|join|index|count|debug|info|warn(ing)?|error|log|write|"
    r"astype|to|cuda|cpu|sum|max|min|mean|reshape|ravel|view|rand\w*|\w*normal|uniform|integers"
)
_TEARS_DOWN = ("shutdown", "close", "terminate", "release", "free", "detach")  # after the demo
_RUNS_A_PROGRAM = re.compile(r"\bsubprocess\.|\b(system|check_call|check_output|Popen)\(")
_LOADS_A_LIBRARY = re.compile(r"\b(CDLL|LoadLibrary|load_library|dlopen|module_from_file)\(")
_FILLS_ITS_ARGUMENT = ("shuffle", "copyto", "fill_diagonal", "put", "heapify")


def walk(node: ast.AST, later: bool = False) -> Iterator[tuple[ast.AST, bool]]:
    """Every node, and whether it is in the body of a function."""
    yield node, later
    body = node.body if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) else ()
    for child in ast.iter_child_nodes(node):
        yield from walk(child, later or child in body)


def root(node: ast.AST) -> str:
    """`a` for `a.b[0].c(1)`."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return getattr(node, "id", "")


def changed_by(node: ast.AST, harmless: frozenset[str] = frozenset()) -> set[str]:
    """The names whose objects this one node may alter. `harmless` methods alter nothing."""
    match node:
        case ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store() | ast.Del()):
            return {ANY_GLOBAL if root(node) in ("vars", "locals") else root(node)}
        case ast.AugAssign(ast.Name(name)):
            return {name}
        case ast.Call(ast.Name("exec" | "setattr")):
            return {ANY_GLOBAL}
        case ast.Call(ast.Attribute(attr=method), arguments, keywords):
            filled = [*arguments[:1]] if method in _FILLS_ITS_ARGUMENT else []
            filled += [keyword.value for keyword in keywords if keyword.arg == "out"]
            only_reads = method in (*harmless, *_TEARS_DOWN) or _ONLY_READS.fullmatch(method)
            return set(map(root, filled if only_reads else [node, *filled]))
        case ast.FunctionDef(decorator_list=decorators) | ast.ClassDef(decorator_list=decorators):
            called = [one.func if isinstance(one, ast.Call) else one for one in decorators]
            return {root(one) for one in called if isinstance(one, ast.Attribute)}
    return set()


def _parts_of(node: ast.AST | None) -> set[str]:
    """The names whose objects, or parts of them, an expression hands on uncopied."""
    match node:
        case ast.Name(name):
            return {name}
        case ast.Attribute(holder) | ast.Subscript(holder) | ast.Starred(holder):
            return _parts_of(holder)
        case ast.Tuple(parts) | ast.List(parts) | ast.BoolOp(_, parts) | ast.Dict(_, parts):
            return {name for part in parts for name in _parts_of(part)}
        case ast.IfExp(_, either, other):
            return _parts_of(either) | _parts_of(other)
        case ast.Call(ast.Attribute(holder, method)) if method in _GIVES_A_PART:
            return _parts_of(holder)
        case ast.Call(ast.Name("enumerate" | "zip" | "getattr" | "reversed"), parts):
            return {name for part in parts for name in _parts_of(part)}
    return set()


def aliases(code: ast.AST, inside_functions: bool = False) -> dict[str, set[str]]:
    """For each name that is bound to another's object, as by `g = CONFIG["gemm"]`, the others."""
    found: dict[str, set[str]] = {}
    for node, later in walk(code):
        match node:
            case ast.Assign([target, *_], value) | ast.For(target, value):
                names = [one.id for one in ast.walk(target) if isinstance(one, ast.Name)]
                for name in names if inside_functions or not later else ():
                    found.setdefault(name, set()).update(_parts_of(value))
    return found


def with_owners(names: set[str], owners: dict[str, set[str]]) -> set[str]:
    """The names, and all those that they are aliases of."""
    found, queue = set(names), list(names)
    while queue:
        more = owners.get(queue.pop(), set()) - found
        found |= more
        queue += more
    return found


def set_up_by(node: ast.AST, inside_functions: bool = False) -> set[str]:
    """The names of the modules, if that is what they are, whose settings a statement changes."""
    found = set()
    for part, later in walk(node):
        if later and not inside_functions:
            continue
        match part:
            case ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()):
                found.add(root(part))
            case ast.Expr(ast.Call(called)) if _SETS_UP.fullmatch(ast.unparse(called)):
                found.add(root(called))
            case ast.FunctionDef(decorator_list=decorators):
                called_by = [one.func if isinstance(one, ast.Call) else one for one in decorators]
                found |= {root(one) for one in called_by if _SETS_UP.fullmatch(ast.unparse(one))}
    return found


def changes_an_argument(node: ast.AST) -> bool:
    if not isinstance(node, ast.FunctionDef):
        return False
    own = {argument.arg for argument in (*node.args.posonlyargs, *node.args.args)}
    changed = {name for part in ast.walk(node) for name in changed_by(part)}
    return bool(with_owners(changed, aliases(node, inside_functions=True)) & own)


def runs_a_program(node: ast.AST) -> bool:
    return bool(_RUNS_A_PROGRAM.search(ast.unparse(node)))


def loads_a_library(node: ast.AST) -> bool:
    return bool(_LOADS_A_LIBRARY.search(ast.unparse(node)))


def has_a_loop(node: ast.AST) -> bool:
    return any(isinstance(part, ast.For | ast.While) for part in ast.walk(node))


def methods_in(tree: ast.AST) -> dict[str, bool]:
    """The file's own methods, and whether each sets its object up rather than uses it."""
    found: dict[str, bool] = {}
    for kind in (node for node in ast.walk(tree) if isinstance(node, ast.ClassDef)):
        for method in (node for node in kind.body if isinstance(node, ast.FunctionDef)):
            calls = [ast.unparse(one.func) for one in ast.walk(method) if isinstance(one, ast.Call)]
            is_a_demo = any(
                re.fullmatch(r"self|.*(time|perf_counter|sleep)", call) for call in calls
            )
            sets_up = changes_an_argument(method) and not is_a_demo
            found[method.name] = found.get(method.name, False) or sets_up
    return found
