"""Rewrites a function's branches, loops and calls into calls of `runtime`.

The blocks of a statement become nested functions, which assign the function's own variables.
"""

import ast
import builtins
import copy
from typing import Any

from steppe.tf._autograph import names
from steppe.tf._autograph.jumps import PREFIX, Unsupported, load, without_jumps

RUNTIME = f"{PREFIX}runtime"
_ITEM = f"{PREFIX}item"
# These see the frame's variables, of which a nested function has only some.
_INTROSPECTION = frozenset(["eval", "exec", "locals"])
# Calls that change an object. A traced block must have none, since its code runs only once.
_MUTATORS = frozenset(
    "append appendleft clear discard extend get_next insert next pop popitem popleft remove send "
    "setdefault setattr update".split()
)
# Calls of these are not wrapped in `callee`, because the guards recognise them by name.
_BUILT_IN = vars(builtins).keys() - {"float", "int", "max", "min"}


def rewrite(function: ast.FunctionDef) -> ast.FunctionDef:
    """Raises Unsupported for a generator, and for a jump out of a `try` or a `match`."""
    function = copy.deepcopy(function)
    for node in names.in_scope(*function.body):
        if isinstance(node, ast.Yield | ast.YieldFrom | ast.Await):
            raise Unsupported
    if _INTROSPECTION & names.read(*function.body):
        raise Unsupported
    function.body = _Rewriter(function).body
    return function


class _Normaliser(ast.NodeTransformer):
    """Rewrites the constructs that would mean something else inside a nested function."""

    def __init__(self, parameters: list[str]) -> None:
        self._parameters = parameters

    def visit(self, node: ast.AST) -> Any:
        match node:
            case ast.Global() | ast.Nonlocal() | ast.AnnAssign(value=None):
                return ast.Pass()
            case ast.AnnAssign(value=ast.expr() as value):
                return ast.copy_location(ast.Assign([node.target], self.visit(value)), node)
            case ast.Call(func=ast.Name("super"), args=[]) if self._parameters:
                node.args = [load("__class__"), load(self._parameters[0])]
        return node if isinstance(node, names.SCOPES) else self.generic_visit(node)


class _Rewriter(ast.NodeTransformer):
    def __init__(self, function: ast.FunctionDef) -> None:
        self._globals = names.declared(ast.Global, *function.body)
        self._nonlocals = names.declared(ast.Nonlocal, *function.body)
        normaliser = _Normaliser(names.parameters(function))
        body, self._stops = without_jumps([normaliser.visit(node) for node in function.body])
        self._liveness = names.Liveness(body, self._stops)
        assigned = names.assigned(*body)
        # An annotation makes a variable local, and leaves it without a value.
        own = [
            ast.AnnAssign(ast.Name(name, ast.Store()), ast.Constant(None), None, 1)
            for name in sorted(assigned - self._globals - self._nonlocals)
        ]
        self.body = [*self._declarations(self._nonlocals), *own, *self._block(body)]

    def _declarations(self, shared: set[str]) -> list[ast.stmt]:
        groups = [(ast.Global, self._globals), (ast.Nonlocal, shared - self._globals)]
        return [kind(sorted(group)) for kind, group in groups if group]

    def _block(self, block: list[ast.stmt]) -> list[ast.stmt]:
        visited = [self.visit(node) for node in block]
        return [node for each in visited for node in (each if isinstance(each, list) else [each])]

    def _function(self, name: str, block: list[ast.stmt], *parameters: str) -> ast.stmt:
        function: Any = ast.parse(f"def {PREFIX}{name}({', '.join(parameters)}): pass").body[0]
        declarations = self._declarations(names.assigned(*block))
        function.body = [*declarations, *self._block(block), ast.Pass()]
        for node in (function, *function.args.args):
            del node.lineno, node.col_offset, node.end_lineno, node.end_col_offset
        made: ast.stmt = function
        return made

    def _variables(self, node: ast.stmt, block: list[ast.stmt]) -> ast.expr:
        """The statement's `carries.Facts`."""
        assigned, own = names.assigned(*block), names.Liveness(block, {})
        live = assigned & self._liveness.at[node]
        surely = names.assigned(*(x for x in block if isinstance(x, ast.Assign)))
        needed = (assigned & own.needed) | (live - surely)
        changers = _changers(block, fresh=assigned - own.needed)
        if assigned & (self._globals | self._nonlocals):
            changers.add("=")
        stands_alone = changers <= {"next"} and not assigned & self._liveness.shared
        sets = [tuple(sorted(each)) for each in (assigned, live, needed)]
        facts: Any = (*sets, not changers, stands_alone)
        return _call("Facts", ast.Starred(ast.Constant(facts), ast.Load()))

    def visit_If(self, node: ast.If) -> list[ast.stmt]:
        variables = self._variables(node, node.body + node.orelse)
        branches = [self._function("then", node.body), self._function("else", node.orelse)]
        call = _call("if_", self.visit(node.test), _own("then"), _own("else"), variables)
        return _located([*branches, ast.Expr(call)], node)

    def visit_While(self, node: ast.While) -> list[ast.stmt]:
        test: list[ast.stmt] = [ast.Return(node.test)]
        variables = self._variables(node, node.body + test)
        parts = [self._function("test", test), self._function("step", node.body)]
        call = _call("while_", _own("test"), _own("step"), self._stop(node), variables)
        return _located([*parts, ast.Expr(call)], node)

    def visit_For(self, node: ast.For) -> list[ast.stmt]:
        block = [ast.Assign([node.target], load(_ITEM)), *node.body]
        variables = self._variables(node, block)
        items = self.visit(node.iter)
        if isinstance(items, ast.Call):
            items.func = _call("for_items", items.func)
        call = _call("for_", items, _own("step"), self._stop(node), variables)
        return _located([self._function("step", block, _ITEM), ast.Expr(call)], node)

    def _stop(self, loop: ast.stmt) -> ast.expr:
        return _thunk(load(self._stops[loop])) if loop in self._stops else ast.Constant(None)

    def visit_Assert(self, node: ast.Assert) -> ast.stmt:
        text = ast.Constant(f"assert {ast.unparse(node.test)}")
        message = node.msg if isinstance(node.msg, ast.Constant) else text
        node.test = _call("asserted", self.visit(node.test), message)
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.stmt:
        try:
            return rewrite(node)
        except Unsupported:
            return node

    def _keep(self, node: ast.AST) -> ast.AST:
        """Not converted: a handler would catch the errors of a traced branch that is not taken."""
        return node

    visit_Try = visit_TryStar = visit_Match = visit_ClassDef = visit_AsyncFunctionDef = _keep

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        is_built_in = isinstance(node.func, ast.Name) and node.func.id in _BUILT_IN
        if not is_built_in and _called_name(node) not in _MUTATORS | {"get"}:
            node.func = ast.copy_location(_call("callee", node.func), node.func)
        return node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        is_not = isinstance(node.op, ast.Not)
        return ast.copy_location(_call("not_", node.operand), node) if is_not else node

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        self.generic_visit(node)
        if names.assigned(node):
            return node
        call = _call("choose", node.test, _thunk(node.body), _thunk(node.orelse))
        return ast.copy_location(call, node)

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        self.generic_visit(node)
        return node if names.assigned(node) else _joined(node.op, node.values, node)

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        *middle, _ = node.comparators
        if names.assigned(node) or not all(isinstance(x, ast.Name | ast.Constant) for x in middle):
            return node
        pairs = zip([node.left, *middle], node.ops, node.comparators, strict=True)
        parts: list[ast.expr] = [ast.Compare(x, [op], [y]) for x, op, y in pairs]
        return _joined(ast.And(), parts, node)


def _joined(operator: ast.boolop, values: list[ast.expr], place: ast.expr) -> ast.expr:
    *earlier, result = values
    for value in reversed(earlier):
        result = _call("and_" if isinstance(operator, ast.And) else "or_", value, _thunk(result))
    return ast.copy_location(result, place)


def _changers(block: list[ast.stmt], fresh: set[str]) -> set[str]:
    """The names of the calls that change objects from outside the block, and "=" for stores."""
    found: list[tuple[str, ast.AST]] = []
    for node in names.in_scope(*block):
        if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
            found.append(("=", node))
        elif isinstance(node, ast.Call) and _called_name(node) in _MUTATORS:
            found.append((_called_name(node).removeprefix("get_"), node.func))
    return {name for name, node in found if _root(node) not in fresh}


def _root(node: ast.AST) -> str | None:
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node.id if isinstance(node, ast.Name) else None


def _called_name(call: ast.Call) -> str:
    return str(getattr(call.func, "attr", None) or getattr(call.func, "id", ""))


def _located(nodes: list[ast.stmt], place: ast.stmt) -> list[ast.stmt]:
    """Gives the nodes the statement's first line, for tracebacks."""
    for node in nodes if hasattr(place, "lineno") else ():
        node.lineno = node.end_lineno = place.lineno
        node.col_offset = node.end_col_offset = place.col_offset
    return nodes


def _own(name: str) -> ast.expr:
    return load(PREFIX + name)


def _call(name: str, *args: ast.expr) -> ast.expr:
    return ast.Call(ast.Attribute(load(RUNTIME), name, ast.Load()), list(args), [])


def _thunk(value: ast.expr) -> ast.expr:
    return ast.Lambda(ast.arguments([], [], None, [], [], None, []), value)
