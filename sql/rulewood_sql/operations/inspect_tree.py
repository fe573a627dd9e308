"""`inspect_tree`: the nodes of one stored tree, or one node's path, ranges and neighbours, a page at a time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_json

from rulewood.errors import RulewoodError
from rulewood.models import Tree
from rulewood.rules import Condition, InSet, Label
from rulewood_sql.results.replies import Sparse
from rulewood_sql.store.folder import Store
from rulewood_sql.store.model import StoredModel

# Long numbers cost a token for every two or three bytes.
PAGE_BYTES = 6000
_LONGEST_TEXT_BYTES = 500


class NodeCard(BaseModel):
    node: int
    parent: Sparse[int | None] = None
    split: Sparse[str | None] = None
    yes: Sparse[int | None] = None
    """The child for rows that pass `split`."""
    no: Sparse[int | None] = None
    best_class: Sparse[Label | None] = None
    value: Sparse[float | None] = None
    weight: Sparse[float | None] = None


class Step(BaseModel):
    node: int
    branch: str
    """What leads to the node from its parent."""


class Neighbour(BaseModel):
    leaf: int
    across: str
    """The split between the two, as it holds on the neighbour's side."""
    where: Sparse[str | None] = None
    """The border's extent in the other columns."""
    uncertain: Sparse[bool | None] = None


class TreeResult(BaseModel):
    message: str = ""
    model: str
    library: str
    imported: bool
    tree: int
    n_trees: int
    n_nodes: int
    n_leaves: int
    depth: int
    scored_class: Sparse[Label | None] = None
    """The class that a higher leaf value speaks for."""
    nodes: list[NodeCard] = []
    path: Sparse[list[Step]] = []
    ranges: Sparse[list[str]] = []
    neighbours: Sparse[list[Neighbour]] = []
    next_page: int | None = None


_Item = tuple[str, Any]
"""A list of `TreeResult` by name, and an entry for it."""


def load_tree(store: Store, model: str, tree: int) -> Tree:
    stored = StoredModel(store, store.catalog().entry(model))
    record = stored.record
    ensemble = stored.ensemble(record.kinds["model"].trees)
    tests = tuple(
        replace(test, order=record.ordered_columns.get(test.column, ())) if isinstance(test, InSet) else test
        for test in ensemble.tests
    )
    return replace(ensemble, tests=tests).tree(tree)


def inspect_tree(store: Store, model: str, index: int, node: int | None, page: int | None) -> TreeResult:
    if page is not None and page < 1:
        raise RulewoodError(f"There is no page {page}. Pages count from 1.")
    tree = load_tree(store, model, index)
    entry = store.catalog().entry(model)
    record = store.record(entry)
    result = TreeResult(
        model=entry.name,
        library=tree.ensemble.library,
        imported=record.imported,
        tree=index,
        n_trees=tree.ensemble.n_trees,
        n_nodes=tree.n_nodes,
        n_leaves=len(tree.leaves),
        depth=max(tree.depths),
        scored_class=tree.scored_class,
    )
    items: Iterable[_Item]
    if node is None:
        result.message = "Nodes by depth. Pass node for one node's path, ranges and neighbours."
        items = (("nodes", _card(tree, one)) for one in sorted(tree.nodes, key=tree.depths.__getitem__))
    else:
        result.message = _node_message(tree, node)
        items = _node_items(tree, node)
    if page is not None:
        items, result.next_page = _page(items, page)
    for name, item in items:
        getattr(result, name).append(item)
    if result.next_page:
        result.message += f" There is more: repeat with page={result.next_page}."
    return result


def _node_message(tree: Tree, node: int) -> str:
    if not tree.is_reachable(node):
        return "No row can reach this node: the splits on its path contradict each other."
    free = "A column that is not in ranges may hold anything, or be missing."
    if tree.children(node):
        return f"{free} Only leaves have neighbours."
    return f"{free} Neighbouring leaves: {len(tree.neighbours(node)):,}."


def _node_items(tree: Tree, node: int) -> Iterator[_Item]:
    yield "nodes", _card(tree, node)
    for condition in tree.conditions(node):
        yield "ranges", _cut(condition.text)
    for step in tree.path_to_root(node)[-2::-1]:
        yield "path", Step(node=step, branch=_cut(tree.branch(step).text))
    for other in () if tree.children(node) else tree.neighbours(node):
        border = tree.border(node, other)
        across = border.split if other == border.left else border.split.negate()
        where, uncertain = _all_of(border.shared), None if border.certain else True
        yield "neighbours", Neighbour(leaf=other, across=_cut(across.text), where=where, uncertain=uncertain)


def _card(tree: Tree, node: int) -> NodeCard:
    yes, no = tree.children(node) or (None, None)
    split = tree.split(node)
    return NodeCard(
        node=node,
        parent=tree.parents.get(node),
        split=_cut(split.text) if split else None,
        yes=yes,
        no=no,
        best_class=tree.best_class(node),
        value=_short(tree.value(node)),
        weight=_short(tree.weight(node)),
    )


def _page(items: Iterable[_Item], wanted: int) -> tuple[list[_Item], int | None]:
    """The items of one page, and the next page's number if there is one."""
    number, used = 1, 0
    held: list[_Item] = []
    for item in items:
        size = len(to_json(item[1])) + 1
        if held and used + size > PAGE_BYTES:
            if number == wanted:
                return held, number + 1
            number, used, held = number + 1, 0, []
        held.append(item)
        used += size
    if number < wanted:
        raise RulewoodError(f"There is no page {wanted}. The last is {number}.")
    return held, None


def _all_of(conditions: Sequence[Condition]) -> str | None:
    return _cut(" AND ".join(f"({condition.text})" for condition in conditions), parts=4) or None


def _cut(text: str, parts: int = 1) -> str:
    encoded, most = text.encode(), parts * _LONGEST_TEXT_BYTES
    return text if len(encoded) <= most else encoded[:most].decode(errors="ignore") + "... (cut)"


def _short(number: float | None) -> float | None:
    return None if number is None else float(f"{number:.7g}")
