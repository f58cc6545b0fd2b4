"""Walks from one variable through all that it refers to, and adds up the bytes under each name."""

import gc
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from jobtop.actions.heap.in_job.buffers import MAX_GRAPH, array_objects, graph_nodes
    from jobtop.actions.heap.in_job.classes import (
        attempt,
        class_dict,
        class_name,
        is_own,
        module_of,
        namespace,
    )
    from jobtop.actions.heap.in_job.frames import locals_of
    from jobtop.actions.heap.in_job.kinds import ATOMS, Kind, referents
    from jobtop.actions.heap.in_job.tree import ITEMS, MAX_NAME, Node

MAX_OBJECTS = 10_000  # under one variable; the same number each time keeps two counts comparable
SAMPLE = 256  # items of the first collection under a name; later ones get fewer, down to MIN_SAMPLE
MIN_SAMPLE = 8
RECORD = 32  # a collection this short is read whole, since its items are often unlike each other
MAX_ATTRIBUTES = 500  # an object with more uses them as keys, which are values
LARGE = 4096  # a string this long gets a name of its own
SHARED = 64  # with this many references to it, an object stands for no other in a sample
MAX_CACHE = 500_000  # entries that can be listed without a long pause
GRAPH_NODE = 400  # bytes, at the least


class Walk:
    """The walks of one call. An object counts under the first name that reaches it."""

    def __init__(self, seen: "set[int]") -> None:
        self.seen = seen
        self.in_libraries = False
        self.reserved: set[int] = set()  # the values of other variables, which are better names
        self._kinds: dict[int, Kind] = {}

    def kind(self, value: object) -> "Kind":
        cls = type(value)
        return self._kinds.get(id(cls)) or self._kinds.setdefault(id(cls), Kind(cls))

    def run(self, root: "Node", values: "list[Any]", weight: float, deadline: float) -> None:
        self._queue: list[tuple[Any, Node, float]] = []
        self._buffers: dict[int, tuple[Node, float, bool]] = {}
        self._graph: set[int] = set()
        root.count = len(values) * weight
        for value in values:
            self._add(value, root, None, weight)
        for index, (value, node, share) in enumerate(self._queue):  # which grows meanwhile
            if index >= MAX_OBJECTS or (index % 8 == 7 and time.thread_time() > deadline):
                self.seen.difference_update(id(left[0]) for left in self._queue[index:])
                root.cut = True
                break
            self._visit(value, node, share)
        self._queue.clear()

    def _add(self, value: object, node: "Node", label: "str | None", weight: float) -> None:
        cls = type(value)
        size = ATOMS.get(id(cls))
        if size is None and (cls is str or cls is bytes) and (length := sys.getsizeof(value)) < LARGE:
            size = length
        if size is not None:
            if size and sys.getrefcount(value) < RECORD:
                node.size += size * weight
            return
        key = id(value)
        if key in self.seen or (node.depth > 1 and key in self.reserved):
            return
        self.seen.add(key)
        if weight > 1 and (references := sys.getrefcount(value)) > SHARED:
            weight = max(1.0, weight / references)
        if label:
            node = node.child(label)
            node.count += weight
        self._queue.append((value, node, weight))

    def _visit(self, value: "Any", node: "Node", weight: float) -> None:
        kind = self.kind(value)
        form = kind.form
        node.visits += 1
        node.kind = node.kind or kind.name
        node.whole = node.whole or kind.whole
        node.size += kind.own_size(value) * weight
        if kind.measure:
            self._buffer(value, kind, node, weight)
        elif form in ("dict", "sequence", "set", "deque"):
            self._collection(value, kind, node, weight)
        elif form in ("function", "class"):
            self._definition(value, form, node, weight)
            return
        elif form == "module" or (form == "loop" and not self.in_libraries):  # a loop leads to every task
            self.seen.discard(id(value))
            return
        elif form != "object":
            self._special(value, kind, node, weight)
        elif kind.opaque:
            node.opaque += weight
        known = len(node.children)
        self._attributes(value, kind, node, weight)
        if kind.own and len(node.children) > known:
            for child in list(node.children.values())[known:]:
                child.owner = kind.name[:MAX_NAME], child.depth
        if not kind.measure and form not in ("dict", "sequence", "set", "deque", "cache"):
            self._unnamed(referents(value), node, weight)

    def _attributes(self, value: object, kind: "Kind", node: "Node", weight: float) -> None:
        for name, slot in kind.slots:
            self._add(attempt(slot.__get__, value), node, f".{name}", weight)
        # Asking for a `__dict__` can make one, so most of many objects are read without their names.
        if kind.attributes and (node.visits <= SAMPLE or kind.form != "object"):
            self._named(kind.named(value) or {}, node, weight)

    def _named(self, attributes: "dict[Any, Any]", node: "Node", weight: float) -> None:
        if len(attributes) > MAX_ATTRIBUTES:
            self._add(attributes, node, None, weight)
        elif attributes and id(attributes) not in self.seen:
            self.seen.add(id(attributes))
            node.size += 16 * len(attributes) * weight
            for name, each in attempt(list, attributes.items()) or ():
                self._add(
                    each, node, f".{name}" if type(name) is str and name.isidentifier() else None, weight
                )

    def _unnamed(self, values: "list[Any]", node: "Node", weight: float) -> None:
        if len(values) > 2 * RECORD:  # it is a collection that is written in C
            self._items(values[:: -(len(values) // self._limit(node) + 1)], [], len(values), node, weight)
        else:
            for each in values:
                self._add(each, node, None, weight)

    def _limit(self, node: "Node") -> int:
        return max(MIN_SAMPLE, SAMPLE // node.visits)

    def _collection(self, value: "Any", kind: "Kind", node: "Node", weight: float) -> None:
        if length := kind.base.__len__(value):
            limit = RECORD + 1 if length <= RECORD else self._limit(node)
            items = self._items(*kind.sample(value, limit), node, weight)
            if kind.form == "deque":
                items.bound = kind.base.maxlen.__get__(value)

    def _items(
        self, values: "list[Any]", keys: "list[Any]", length: int, node: "Node", weight: float
    ) -> "Node":
        items = node.child(ITEMS)
        if items is not node:
            items.count += length * weight
        if values:
            items.sampled = items.sampled or len(values) < length
            is_keyed = keys and id(type(values[0])) in ATOMS  # numbers hold nothing, but their keys may
            items.kind = items.kind or ("entry" if is_keyed else class_name(type(values[0])))
            share = weight * max(length / len(values), 1)
            for each in values + keys:
                self._add(each, items, None, share)
        return items

    def _buffer(self, value: object, kind: "Kind", node: "Node", weight: float) -> None:
        buffer = kind.measure(value, kind.base)  # type: ignore[misc]
        key = -buffer.key  # apart from the ids of objects
        if not key or key not in self.seen:
            self.seen.add(key or id(value))
            node.add(buffer.size * weight, buffer.gpu)
            self._buffers[key] = node, buffer.size * weight, buffer.gpu
            if buffer.size > max(2 * buffer.used, LARGE):
                node.view_of = buffer.size
        elif weight > 1 and key in self._buffers:  # the items of a sample share it, so it is none of theirs
            first, size, gpu = self._buffers.pop(key)
            first.add(-size, gpu)
            first.view_of = None
        if (base := class_name(kind.base)) == "ndarray":
            values, length = array_objects(value, kind.base, self._limit(node))
            if values:
                self._items(values, [], length, node, weight)
        elif base.endswith("TensorBase") and (nodes := graph_nodes(value, kind.base, self._graph)):
            node.graph += nodes * weight
            node.size += nodes * weight * GRAPH_NODE
            node.endless = node.endless or nodes >= MAX_GRAPH

    def _definition(self, value: "Any", form: str, node: "Node", weight: float) -> None:
        """A class or a function, which is named for the module that defines it."""
        module = module_of(value) if form == "class" else value.__module__
        name = class_name(value) if form == "class" else value.__name__
        home = namespace(module) if type(module) is str else {}
        if home.get(name) is value and (node.depth or node.scope != module):
            self.seen.discard(id(value))
        elif form == "class":
            for key, each in attempt(list, class_dict(value).items()) or ():
                self._add(each, node, f".{key}" if type(key) is str else None, weight)
        else:
            self._function(value, node, weight)

    def _function(self, function: "Any", node: "Node", weight: float) -> None:
        code = function.__code__
        for index, cell in enumerate(function.__closure__ or ()):
            for each in referents(cell):
                self._add(each, node, f".{code.co_freevars[index]}", weight)
        for index, each in enumerate(reversed((function.__defaults__ or ())[-code.co_argcount :])):
            if index < code.co_argcount:
                self._add(each, node, f".{code.co_varnames[code.co_argcount - index - 1]}", weight)
        self._named(function.__kwdefaults__ or {}, node, weight)
        if is_own(code.co_filename):
            node.site = node.site or (code.co_filename, code.co_firstlineno)
            self._named(function.__dict__, node, weight)

    def _special(self, value: "Any", kind: "Kind", node: "Node", weight: float) -> None:
        if kind.form == "thread-local":  # a dict of every thread's dict, or each of those itself
            for each in referents(value):
                if type(each) is dict:
                    self.seen.add(id(each))
                    for attributes in attempt(list, each.values()) or ():
                        if type(attributes) is dict:
                            self._named(attributes, node, weight)
        elif kind.form == "context variable":
            self._add(value.get(None), node, None, weight)
        elif kind.form == "cache":
            self._cache(value, kind, node, weight)
        elif kind.form.endswith("_frame") and is_own(getattr(value, kind.form[:3] + "code").co_filename):
            frame = getattr(value, kind.form)
            for name, each in (frame and locals_of(frame)) or ():
                self._add(each, node, f".{name}", weight)

    def _cache(self, cache: object, kind: "Kind", node: "Node", weight: float) -> None:
        """An `lru_cache`. With a bound, it refers to each key and result itself, and then to its dict."""
        _, _, bound, length = kind.base.cache_info(cache)
        if not length or (bound and length > MAX_CACHE):
            return
        found = gc.get_referents(cache)
        del found[: found[0] is type(cache)]
        if bound:
            width = 3 if _is_link_class(found[2]) else 2
            step, end = width * (length // SAMPLE + 1), width * length
            self._items(found[1:end:step], found[:end:step], length, node, weight).bound = bound
        else:
            self._unnamed(found, node, weight)


def _is_link_class(value: object) -> bool:
    return type(value) is type and class_name(value) == "_lru_list_elem"
