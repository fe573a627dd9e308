"""A tree as indented text or as Graphviz DOT."""

from collections import Counter
from typing import TYPE_CHECKING

from rulewood.errors import RulewoodError
from rulewood.rules.text import label_text

if TYPE_CHECKING:
    from rulewood.models.tree import Tree

# Graphviz reads backslash codes such as \N, and entities such as &lt;, even in a quoted label.
_DOT_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;", "\n": "\\n"})


def as_text(tree: "Tree", max_depth: int | None) -> str:
    lines, indents = [], {0: ""}
    for node, ending in _shown(tree, max_depth).items():
        line = "[0] all rows"
        if node:
            parent = tree.parents[node]
            fork, trunk = ("|-- ", "|   ") if node == tree.children(parent)[0] else ("`-- ", "    ")
            indents[node] = indents[parent] + trunk
            line = f"{indents[parent]}{fork}[{node}] {tree.branch(node).text}"
        lines.append(f"{line} -> {ending}" if ending else line)
    return "\n".join(lines)


def as_dot(tree: "Tree", max_depth: int | None) -> str:
    lines = ["digraph tree {", "  graph [ordering=out];", "  node [shape=box];"]
    for node, ending in _shown(tree, max_depth).items():
        label = f"[{node}]\n{ending or tree.split(node)}".translate(_DOT_ESCAPES)
        lines.append(f'  {node} [label="{label}"{", style=rounded" if ending else ""}];')
        if not ending:
            left, right = tree.children(node)
            lines += [f'  {node} -> {left} [label="yes"];', f'  {node} -> {right} [label="no"];']
    return "\n".join([*lines, "}"])


def _shown(tree: "Tree", max_depth: int | None) -> dict[int, str]:
    """The nodes to draw, each with the text that ends its branch, or with none if the branch goes on."""
    if max_depth is not None and max_depth < 0:
        raise RulewoodError(f"The depth is {max_depth}, but it must be 0 or more.")
    leaves_below = Counter(tree.leaves)
    for node in reversed(tree.nodes[1:]):
        leaves_below[tree.parents[node]] += leaves_below[node]
    shown = {}
    for node in tree.nodes:
        if max_depth is not None and tree.depths[node] > max_depth:
            continue
        if not tree.children(node):
            shown[node] = _leaf_text(tree, node)
        else:
            shown[node] = f"... {leaves_below[node]:,} leaves" if tree.depths[node] == max_depth else ""
    return shown


def _leaf_text(tree: "Tree", leaf: int) -> str:
    best, value, scored = tree.best_class(leaf), tree.value(leaf), tree.scored_class
    parts = [] if best is None else [f"class {label_text(best)}"]
    if value is not None:
        parts.append(f"value {value:.6g}" + ("" if scored is None else f" for {label_text(scored)}"))
    return ", ".join(parts) or "leaf"
