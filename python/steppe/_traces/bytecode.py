"""Reads from a function's bytecode which names it uses, and how.

A label is the name of a global, a free variable or an attribute. A local variable's label is the
1-tuple of its name, and that of an item is (the container's label, the constant subscript). A label
does not say whose attribute is meant, so it may match more values than the code reads, which only
costs needless guards. Any use that is not recognised here counts as reading the whole value.
"""

import dis
import re
import weakref
from collections.abc import Hashable
from dataclasses import dataclass, field, fields
from types import CodeType
from typing import Any

Label = Hashable

_NOISE = frozenset("CACHE EXTENDED_ARG NOP NOT_TAKEN PRECALL PUSH_NULL RESUME".split())
_GLOBAL_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")
_LOCAL_LOADS = ("LOAD_FAST", "LOAD_FAST_CHECK", "LOAD_FAST_BORROW")
_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")
_CONSTANT_LOADS = ("LOAD_CONST", "LOAD_SMALL_INT")
_STATEMENT_ENDS = ("STORE_", "DELETE_", "POP_", "RETURN_", "JUMP_", "FOR_ITER", "YIELD_")

_SHAPE_ATTRIBUTES = frozenset(["shape", "ndim", "size", "dtype"])
_ADDERS = frozenset(["append", "appendleft", "extend", "add"])
_BY_NAME = frozenset(["getattr", "hasattr", "setattr", "delattr"])
_REFLECTION = frozenset("vars dir __dict__ eval asdict astuple attrgetter methodcaller".split())
_NAMESPACE_REFLECTION = frozenset(["globals", "eval"])
# These may read every attribute of their argument. So may the ops that format and compare.
_INTROSPECTORS = _BY_NAME | {"vars", "dir", "str", "repr", "format"}
_INTROSPECTING_OPS = ("FORMAT_", "CONVERT_VALUE", "COMPARE_OP")
_INSPECTION = frozenset("type id hasattr dir Tensor is_tensor is_weak is_symbolic".split())
FIELD_WITH_ATTRIBUTE = re.compile(r"\{\w*\.")
_NO_SINGLETON = object()


@dataclass
class Uses:
    """What some code may do, as sets of labels. A label can be in several sets."""

    globals: set[str] = field(default_factory=set)
    modules: set[str] = field(default_factory=set)
    mentioned: set[Label] = field(default_factory=set)
    # Read before being overwritten, other than by its own update such as `count += 1`.
    read: set[Label] = field(default_factory=set)
    stored: set[Label] = field(default_factory=set)
    # `updated` has `x += 1`, `x = x + 1` and `x.append(y)`. `counted` has only the first two forms,
    # which assign a value that is computed from the old one.
    updated: set[Label] = field(default_factory=set)
    counted: set[Label] = field(default_factory=set)
    # How a container or an array is read: `whole` for all of its contents, `measured` for its
    # length or shape, and `subscripts` for an item at a constant key.
    whole: set[Label] = field(default_factory=set)
    measured: set[Label] = field(default_factory=set)
    subscripts: set[tuple[Label, Any]] = field(default_factory=set)
    # Given to a built-in that may read any attribute, such as `str` or `getattr`.
    introspected: set[Label] = field(default_factory=set)
    # Whether the code may reach attributes, or its globals, by names that it computes.
    reflects: bool = False
    reflects_globals: bool = False
    # Whether the code could tell a stand-in from a real number without calling one of its methods:
    # by `type`, by `is` or by catching an exception.
    inspects: bool = False
    # Whether the code has an `except` or `finally` clause.
    catches: bool = False

    def include(self, other: "Uses") -> None:
        for name in _FIELDS:
            vars(self)[name] |= vars(other)[name]

    def may_store(self, label: Label) -> bool:
        """Counts a store to `x` as one to `_x` too, where a property's setter would put it."""
        return label in self.stored or (type(label) is str and label.lstrip("_") in self.stored)

    def is_only_measured(self, label: Label) -> bool:
        is_subscripted = any(owner == label for owner, _ in self.subscripts)
        return label in self.measured and label not in self.whole and not is_subscripted


_FIELDS = [each.name for each in fields(Uses)]
_known: weakref.WeakKeyDictionary[CodeType, Uses] = weakref.WeakKeyDictionary()


def uses_of(code: CodeType) -> Uses:
    if (uses := _known.get(code)) is None:
        uses = _known[code] = _Reader(code).uses
    return uses


@dataclass
class _Chain:
    """The labels along an expression such as `self.options["rate"]`, from its root."""

    steps: list[Label]
    is_measured: bool = False


class _Reader:
    """Goes through a code object's instructions, a statement at a time, and fills in `uses`."""

    def __init__(self, code: CodeType) -> None:
        self.uses = Uses()
        self._code = code
        everything = list(dis.get_instructions(code))
        self._ops = [op for op in everything if op.opname not in _NOISE]
        self._targets = [op.offset for op in everything if op.is_jump_target]
        jumps = {*dis.hasjrel, *dis.hasjabs}
        self._jumps = [(op.offset, op.argval) for op in self._ops if op.opcode in jumps]
        self._catches = any(
            op.opname == "PUSH_EXC_INFO" and self._name(i + 1) != "WITH_EXCEPT_START"
            for i, op in enumerate(self._ops)
        )
        self._rebound = {
            name
            for op in self._ops
            if op.opname.startswith("STORE_FAST")
            for name in (op.argval if type(op.argval) is tuple else [op.argval])
        }
        # For each chain, the offset of the first store whose value does not depend on the old one.
        self._overwritten: dict[tuple[Label, ...], int] = {}
        # What each local variable was last set to, if that has a label.
        self._aliases: dict[Label, Label] = {}
        # The chains that the current statement has loaded, and the index of its first instruction.
        self._chains: list[_Chain] = []
        self._start = 0
        at = 0
        while at < len(self._ops):
            at = self._read_from(at)
        self._end_statement(len(self._ops) - 1)
        self.uses.catches = self._catches
        self.uses.inspects |= self._catches or not _INSPECTION.isdisjoint(code.co_names)
        self.uses.reflects |= not _REFLECTION.isdisjoint(code.co_names)
        self.uses.reflects_globals = not _NAMESPACE_REFLECTION.isdisjoint(code.co_names)
        if "format" in code.co_names:
            texts = [constant for constant in code.co_consts if type(constant) is str]
            self.uses.reflects |= any(map(FIELD_WITH_ATTRIBUTE.search, texts))

    def _name(self, at: int) -> str:
        return self._ops[at].opname if 0 <= at < len(self._ops) else ""

    def _follows_on(self, at: int) -> bool:
        """Whether no jump lands between the previous instruction and this one."""
        if at >= len(self._ops):
            return False
        first, last = self._ops[at - 1].offset, self._ops[at].offset
        return not any(first < target <= last for target in self._targets)

    def _read_from(self, at: int) -> int:
        """Consumes one chain or one other instruction, and returns the index after it."""
        op = self._ops[at]
        name, argument = op.opname, op.argval
        if name in _GLOBAL_LOADS or name in ("STORE_GLOBAL", "DELETE_GLOBAL"):
            self.uses.globals.add(argument)
        if name in _GLOBAL_LOADS or name == "LOAD_DEREF":
            return self._read_chain(at, [argument])
        if name in _LOCAL_LOADS:
            return self._read_chain(at, [(argument,)])
        if name.startswith("LOAD_FAST") and type(argument) is tuple:
            return self._read_chain(at, [(argument[-1],)])
        if name in (*_ATTRIBUTE_LOADS, "LOAD_SUPER_ATTR", "IMPORT_FROM"):
            return self._read_chain(at, [(at,), argument])
        if name == "IMPORT_NAME":
            self.uses.modules.add(argument)
        elif name == "IS_OP":
            other = (
                self._ops[at - 1].argval if self._name(at - 1) == "LOAD_CONST" else _NO_SINGLETON
            )
            self.uses.inspects |= not (other is None or type(other) is bool)
        elif name == "MATCH_CLASS":
            self.uses.reflects = True
        elif name in ("STORE_GLOBAL", "STORE_DEREF", "DELETE_GLOBAL", "DELETE_DEREF"):
            self._end_statement(at, [argument])
        elif name in ("STORE_ATTR", "DELETE_ATTR"):
            self._end_statement(at, [(at,), argument])
        elif name.startswith(_STATEMENT_ENDS):
            self._end_statement(at)
        return at + 1

    def _read_chain(self, first: int, steps: list[Label]) -> int:
        at = first + 1
        while self._follows_on(at):
            # An augmented assignment copies the owner before it loads the old value.
            after = at + (self._name(at) == "COPY" and self._ops[at].arg == 1)
            if self._name(after) in _ATTRIBUTE_LOADS and self._follows_on(after):
                steps.append(self._ops[after].argval)
                at = after + 1
            elif self._name(at) == "STORE_ATTR":
                self._end_statement(at, [*steps, self._ops[at].argval])
                return at + 1
            elif self._is_key(at) and self._name(at + 1) == "STORE_SUBSCR":
                self._end_statement(at + 1, [*steps, (steps[-1], self._ops[at].argval)])
                return at + 2
            elif self._is_key(at) and (after := self._after_subscript(at + 1)):
                steps.append((steps[-1], self._ops[at].argval))
                at = after
            else:
                break
        called = self._ops[first - 1].argval if self._name(first - 1) in _GLOBAL_LOADS else None
        if called in _BY_NAME and self._name(at) == "LOAD_CONST" and self._is_key(at):
            steps.append(self._ops[at].argval)
            if called in ("setattr", "delattr"):
                self.uses.stored.add(steps[-1])
        elif called in _INTROSPECTORS or self._is_introspected(at):
            self.uses.reflects |= called in _BY_NAME
            self.uses.introspected.update([steps[-1], self._aliases.get(steps[-1], steps[-1])])
        elif steps[-1] == "__dict__" and len(steps) > 1:
            self.uses.introspected.add(steps[-2])
        elif self._name(at) == "STORE_FAST":
            self._aliases[(self._ops[at].argval,)] = steps[-1]
        elif steps[-1] == "get" and len(steps) > 1 and self._is_only_key(at):
            steps[-1] = (steps[-2], self._ops[at].argval)
        is_len = called == "len" and self._name(at) == "CALL" and self._ops[at].arg == 1
        self._chains.append(_Chain(steps, is_len))
        return at

    def _is_introspected(self, at: int) -> bool:
        """Whether the value before this instruction is formatted, or compared with another."""
        if self._name(at).startswith(_INTROSPECTING_OPS) or self._operator(at) == "%":
            return True
        while self._name(at).startswith("LOAD_") and self._name(at) not in _CONSTANT_LOADS:
            at += 1
        return self._name(at) == "COMPARE_OP"

    def _is_key(self, at: int) -> bool:
        return self._name(at) in _CONSTANT_LOADS and type(self._ops[at].argval) in (str, int)

    def _is_only_key(self, at: int) -> bool:
        """Whether a call's arguments are a constant key and at most a constant default."""
        after = at + 1 + (self._name(at + 1) in _CONSTANT_LOADS)
        return (
            self._is_key(at) and self._name(after) == "CALL" and self._ops[after].arg == after - at
        )

    def _after_subscript(self, at: int) -> int:
        """The index after the subscript operation that starts at `at`, or 0 if none does."""
        if self._name(at) == self._name(at + 1) == "COPY":
            at += 2
        is_one = self._name(at) == "BINARY_SUBSCR" or self._operator(at) == "[]"
        return at + 1 if is_one and self._follows_on(at) else 0

    def _operator(self, at: int) -> str:
        return self._ops[at].argrepr if self._name(at) == "BINARY_OP" else ""

    def _end_statement(self, at: int, target: list[Label] | None = None) -> None:
        """Notes the statement's chains as reads, and `target` as the chain that it assigns."""
        chains, self._chains = self._chains, []
        names = [self._name(i) for i in range(self._start, at)]
        self._start = at + 1
        operation = at - 1
        while self._name(operation) == "SWAP":
            operation -= 1
        updates = False
        if self._operator(operation).endswith("=") and chains:
            last = chains[0].steps[-1]
            if (
                last == target[-1]
                if target
                else self._name(at) == "STORE_SUBSCR" and _is_item(last)
            ):
                target, updates = chains.pop(0).steps, True
        elif target and not any(name.startswith("CALL") or name == "COPY" for name in names):
            updates = any(chain.steps == target for chain in chains)
            chains = [chain for chain in chains if chain.steps != target]
        elif (
            self._name(at) == "POP_TOP"
            and chains
            and _ADDERS.intersection(chains[0].steps[1:][-1:])
        ):
            *container, adder = chains.pop(0).steps
            self._note(_Chain(container), at, is_written=True)
            self._note(_Chain([adder]), at)
            self.uses.updated.add(container[-1])
        for chain in chains:
            self._note(chain, at)
        if target:
            self._note(_Chain(target), at, is_written=True)
            self.uses.stored.add(target[-1])
            if updates:
                self.uses.updated.add(target[-1])
                self.uses.counted.add(target[-1])
            elif not any(target[0] == (name,) for name in self._rebound) and not self._catches:
                self._overwritten.setdefault(tuple(target), self._ops[at].offset)

    def _note(self, chain: _Chain, at: int, is_written: bool = False) -> None:
        uses, steps = self.uses, chain.steps
        for i, label in enumerate(steps):
            uses.mentioned.add(label)
            if _is_item(label):
                uses.subscripts.add(label)  # type: ignore[arg-type]
            following = steps[i + 1] if i + 1 < len(steps) else None
            if (following is None and is_written) or self._is_overwritten(steps[: i + 1], at):
                continue
            uses.read.add(label)
            if following in _SHAPE_ATTRIBUTES or (following is None and chain.is_measured):
                uses.measured.add(label)
            elif not _is_item(following):
                uses.whole.add(label)

    def _is_overwritten(self, steps: list[Label], at: int) -> bool:
        """Whether every path to this instruction passes through a store to the chain."""
        store, load = self._overwritten.get(tuple(steps)), self._ops[at].offset
        if store is None:
            return False
        return not any(source < store < target <= load for source, target in self._jumps)


def _is_item(label: Label) -> bool:
    return type(label) is tuple and len(label) == 2
