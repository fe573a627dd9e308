"""What `inspect_tree` returns."""

from pydantic import BaseModel

from rulewood.formatting import TextTable
from rulewood_sql.results.replies import Answer, Label, Sparse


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


class TreeResult(Answer):
    message: str = ""
    model: str
    library: str
    imported: bool
    """Whether this is a tree of the user's model."""
    route: str = ""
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

    def tables(self) -> list[TextTable]:
        nodes = [{name: "" if value is None else str(value) for name, value in card} for card in self.nodes]
        path = [{"node": str(step.node), "reached by": step.branch} for step in self.path]
        neighbours = [
            {
                "neighbour": f"{one.leaf}{' (uncertain)' * bool(one.uncertain)}",
                "across": one.across,
                "where": one.where or "anywhere",
            }
            for one in self.neighbours
        ]
        more = f"There is more: ask for page={self.next_page}." if self.next_page else ""
        return [
            TextTable("", nodes),
            TextTable("", [{"ranges": text} for text in self.ranges]),
            TextTable("", path),
            TextTable("", neighbours, footnotes=[self.message, more]),
        ]
