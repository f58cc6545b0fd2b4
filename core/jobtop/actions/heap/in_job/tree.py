"""The tree of names under one variable, such as `model`, `._modules`, `[*]`, and what each holds."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

ITEMS = "[*]"  # stands for every item of a collection, since keys are values
MAX_DEPTH = 14
MIN_SIZE = 8192  # a name that holds less is not reported
MAX_NAME = 60


class Node:
    count = size = gpu = graph = opaque = 0.0  # objects, bytes, and the things whose bytes are out of sight
    visits = 0
    kind = ""  # the class of its first object
    sampled = False  # its figures come from a sample of a collection
    cut = False  # the walk from this variable did not finish
    whole = False  # nothing below it gets a name
    endless = False  # it has an autograd graph that is too long to follow
    bound: "int | None" = None  # the most items that its collection takes
    view_of: "int | None" = None  # the size of the buffer of which it uses a small part
    site: "tuple[str, int] | None" = None  # where the job defines a function that is kept here
    owner: "tuple[str, int] | None" = None  # the nearest class of the job's, and the depth of its attribute

    def __init__(self, label: str, depth: int = 0, scope: str = "") -> None:
        self.label, self.depth, self.scope = label, depth, scope
        self.children: dict[str, Node] = {}

    def child(self, label: str) -> "Node":
        if self.depth >= MAX_DEPTH or label == self.label != ITEMS:  # the last is a linked list
            return self
        return self.children.get(label) or self.children.setdefault(label, Node(label, self.depth + 1))

    def add(self, size: float, gpu: bool) -> None:
        if gpu:
            self.gpu += size
        else:
            self.size += size

    def report(self, rows: "list[dict[str, Any]]", path: "list[str]", estimated: bool) -> "list[float]":
        """Add a row for each name that holds enough. Returns the totals, and the bytes that are estimates."""
        path = [*path, self.label[:MAX_NAME]]
        own = [self.size, self.gpu, self.graph, self.opaque]
        totals = [*own, self.size + self.gpu if estimated or self.sampled else 0]
        for child in self.children.values():
            child.owner = child.owner or self.owner
            found = child.report([] if self.whole else rows, path, estimated or self.sampled)
            totals = [totals[index] + amount for index, amount in enumerate(found)]
            self.site = self.site or child.site
        if totals[0] + totals[1] >= MIN_SIZE or totals[2] or totals[3] >= 2:
            rows.append(
                {
                    "path": path,
                    "count": self.count,
                    "own": totals[:4] if self.whole else own,
                    "total": totals[:4],
                    "counted": not estimated,
                    "measured": totals[4] <= (totals[0] + totals[1]) / 100,
                    "kind": self.kind[:MAX_NAME],
                    "endless": self.endless,
                    "bound": self.bound,
                    "view_of": self.view_of,
                    "site": self.site,
                    "owner": self.owner,
                }
            )
        return totals
