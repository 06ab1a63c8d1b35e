"""Nested tuples, lists and dicts as a flat list of leaves and a hashable structure.

None is an empty nest, and so no leaf.
"""

from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Iterator
from operator import is_
from typing import Any, TypeAlias

# A leaf is "*". Anything else is (type, a dict's keys and factory or None, children).
Structure: TypeAlias = Any

_LEAF = "*"
_NESTS = (tuple, list, dict)


def flatten(tree: Any, *, none_is_leaf: bool = False) -> tuple[list[Any], Structure]:
    leaves: list[Any] = []
    return leaves, _describe(tree, leaves, none_is_leaf)


def unflatten(structure: Structure, leaves: Iterable[Any]) -> Any:
    return _build(structure, iter(leaves))


def map_leaves(fn: Callable[[Any], Any], tree: Any) -> Any:
    """A new nest of the same structure, with `fn(leaf)` for each leaf."""
    leaves, structure = flatten(tree)
    return unflatten(structure, [fn(leaf) for leaf in leaves])


def replace_leaves(fn: Callable[[Any], Any], tree: Any) -> Any:
    """As `map_leaves`, but returns `tree` itself if `fn` changes no leaf."""
    leaves, structure = flatten(tree)
    replaced = [fn(leaf) for leaf in leaves]
    return tree if all(map(is_, replaced, leaves)) else unflatten(structure, replaced)


def flatten_like(structure: Structure, tree: Any, what: str) -> list[Any]:
    """The leaves of `tree` in the order of `structure`, which it must match.

    Lists and tuples match each other, and a dict's keys may come in any order.
    """
    leaves: list[Any] = []
    if not _collect(structure, tree, leaves):
        raise ValueError(
            f"{what} must be nested as {_show(structure)}, but is {_show(flatten(tree)[1])}"
        )
    return leaves


def _describe(tree: Any, leaves: list[Any], none_is_leaf: bool) -> Structure:
    if not isinstance(tree, _NESTS):
        if tree is None and not none_is_leaf:
            return None
        leaves.append(tree)
        return _LEAF
    if isinstance(tree, dict):
        children = tuple([_describe(child, leaves, none_is_leaf) for child in tree.values()])
        factory = tree.default_factory if isinstance(tree, defaultdict) else None
        return rebuildable_type(tree), (tuple(tree), factory), children
    children = tuple([_describe(child, leaves, none_is_leaf) for child in tree])
    return rebuildable_type(tree), None, children


def rebuildable_type(nest: Any) -> type:
    """The type that `unflatten` builds. Unknown subclasses come back as their base class."""
    kind = type(nest)
    if kind in (tuple, list, dict, OrderedDict, defaultdict) or hasattr(kind, "_fields"):
        return kind
    return dict if isinstance(nest, dict) else list if isinstance(nest, list) else tuple


def _build(structure: Structure, leaves: Iterator[Any]) -> Any:
    if structure is _LEAF:
        return next(leaves)
    if structure is None:
        return None
    kind, mapping, children = structure
    items = [next(leaves) if child is _LEAF else _build(child, leaves) for child in children]
    if mapping is not None:
        keys, factory = mapping
        pairs = zip(keys, items, strict=True)
        return defaultdict(factory, pairs) if kind is defaultdict else kind(pairs)
    return kind(items) if kind in (tuple, list) else kind(*items)


def _collect(structure: Structure, tree: Any, leaves: list[Any]) -> bool:
    if structure is _LEAF:
        leaves.append(tree)
        return tree is not None and not isinstance(tree, tuple | list | dict)
    if structure is None:
        return tree is None
    _, mapping, children = structure
    if mapping is not None:
        if not isinstance(tree, dict) or tree.keys() != set(mapping[0]):
            return False
        tree = [tree[key] for key in mapping[0]]
    if not isinstance(tree, tuple | list) or len(tree) != len(children):
        return False
    return all(_collect(child, item, leaves) for child, item in zip(children, tree, strict=True))


def _show(structure: Structure) -> str:
    return repr(_build(structure, iter(lambda: _LEAF, None))).replace(repr(_LEAF), _LEAF)
