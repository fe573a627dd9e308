"""`inspect_tree`: the nodes of one stored tree, or one node's path, ranges and neighbours, a page at a time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from rulewood.models import Tree
from rulewood.rules import Condition, InSet
from rulewood_sql.results.paging import LIST_BYTES, check_page, pack, turn_to
from rulewood_sql.results.trees import Neighbour, NodeCard, Step, TreeResult
from rulewood_sql.store.folder import Store
from rulewood_sql.store.model import StoredModel

_LONGEST_TEXT_BYTES = 500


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
    check_page(page)
    tree = load_tree(store, model, index)
    entry = store.catalog().entry(model)
    record = store.record(entry)
    result = TreeResult(
        model=entry.name,
        library=tree.ensemble.library,
        imported=record.route("model") == "model_trees",
        route=record.route("model"),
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
    if record.fitted_to_scores:
        result.message = f"This tree is our LightGBM's, fitted to your model's scores. {result.message}"
    if page is not None:
        items, has_more = turn_to(pack(items, LIST_BYTES, parts=lambda item: item[1:]), page)
        result.next_page = page + 1 if has_more else None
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


def _all_of(conditions: Sequence[Condition]) -> str | None:
    return _cut(" AND ".join(f"({condition.text})" for condition in conditions), parts=4) or None


def _cut(text: str, parts: int = 1) -> str:
    encoded, most = text.encode(), parts * _LONGEST_TEXT_BYTES
    return text if len(encoded) <= most else encoded[:most].decode(errors="ignore") + "... (cut)"


def _short(number: float | None) -> float | None:
    return None if number is None else float(f"{number:.7g}")
