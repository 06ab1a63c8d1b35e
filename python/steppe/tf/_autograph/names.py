"""Which names a piece of a function's syntax tree reads and assigns."""

import ast
from collections.abc import Iterator

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
SCOPES = (*FUNCTIONS, ast.ClassDef)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def in_scope(*nodes: ast.AST) -> Iterator[ast.AST]:
    """The nodes and all under them, without the insides of functions and classes."""
    for node in nodes:
        yield node
        if not isinstance(node, SCOPES):
            yield from in_scope(*ast.iter_child_nodes(node))


def assigned(*nodes: ast.AST) -> set[str]:
    found: set[str] = set()
    everything = list(in_scope(*nodes))
    targets = [x.target for x in everything if isinstance(x, ast.comprehension)]
    inner = set(in_scope(*targets))
    for node in everything:
        match node:
            case ast.Name(ctx=ast.Store() | ast.Del()) if node not in inner:
                found.add(node.id)
            case ast.alias():
                found.add(node.asname or node.name.partition(".")[0])
            case ast.MatchMapping(rest=str(name)):
                found.add(name)
            case ast.stmt() | ast.pattern() | ast.ExceptHandler():
                if isinstance(own := getattr(node, "name", None), str):
                    found.add(own)
    return found


def declared(kind: type[ast.Global | ast.Nonlocal], *nodes: ast.AST) -> set[str]:
    return {name for node in in_scope(*nodes) if isinstance(node, kind) for name in node.names}


def parameters(function: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> list[str]:
    own = function.args
    listed = [*own.posonlyargs, *own.args, own.vararg, *own.kwonlyargs, own.kwarg]
    return [each.arg for each in listed if each is not None]


def read(*nodes: ast.AST) -> set[str]:
    """The names that the nodes read, with the free variables of nested functions among them."""
    found: set[str] = set()
    for node in nodes:
        if isinstance(node, ast.Name):
            found |= set() if isinstance(node.ctx, ast.Store) else {node.id}
        elif isinstance(node, FUNCTIONS):
            body = node.body if isinstance(node.body, list) else [node.body]
            shared = declared(ast.Nonlocal, *body)
            found |= shared | (read(*body) - assigned(*body) - set(parameters(node)))
            found |= read(node.args, *getattr(node, "decorator_list", ()))
        elif isinstance(node, COMPREHENSIONS):
            own = assigned(*(each.target for each in node.generators))
            found |= (read(*ast.iter_child_nodes(node)) - own) | read(node.generators[0].iter)
        else:
            found |= read(*ast.iter_child_nodes(node))
            found |= assigned(node.target) if isinstance(node, ast.AugAssign) else set()
    return found


class Liveness:
    """The names whose values may still be read: after each `if`, and at the head of each loop.

    The function has no jumps. `stops` has the flags that loops read in place of `break`.
    """

    def __init__(self, body: list[ast.stmt], stops: dict[ast.stmt, str]) -> None:
        self._stops = stops
        self.at: dict[ast.stmt, set[str]] = {}
        # A nested function may be called at any time, so the names that it reads are always live.
        named: list[ast.AST] = [
            x for x in in_scope(*body) if isinstance(x, SCOPES) and not isinstance(x, ast.expr)
        ]
        named += [
            x.value
            for x in in_scope(*body)
            if isinstance(x, ast.Assign) and isinstance(x.value, ast.Lambda | ast.GeneratorExp)
        ]
        self.shared = read(*named)
        # The names that the body may read before it assigns them.
        self.needed = self._before(body, set())

    def _before(self, block: list[ast.stmt], live: set[str]) -> set[str]:
        for node in reversed(block):
            if isinstance(node, ast.If):
                self.at[node] = live | self.shared
                branches = self._before(node.body, live) | self._before(node.orelse, live)
                live = read(node.test) | branches
            elif isinstance(node, ast.While | ast.For):
                live = self._before_loop(node, live)
            elif isinstance(node, ast.With):
                live = read(*node.items) | (self._before(node.body, live) - assigned(*node.items))
            elif isinstance(node, ast.Assign):
                live = read(node) | (live - assigned(*node.targets))
            else:
                live = read(node) | live
        return live

    def _before_loop(self, loop: ast.While | ast.For, live: set[str]) -> set[str]:
        head = self._before(loop.body, set())
        head = head - assigned(loop.target) if isinstance(loop, ast.For) else head | read(loop.test)
        head |= live | ({self._stops[loop]} if loop in self._stops else set())
        self.at[loop] = head | self.shared
        self._before(loop.body, head)
        return head | read(loop.iter) if isinstance(loop, ast.For) else head
