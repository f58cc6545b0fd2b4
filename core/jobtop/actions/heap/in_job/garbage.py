"""Finds garbage without collecting it: a collection can take seconds, and runs the job's finalizers.

It does the collector's own sum on the newest objects. One that has more references than the others account
for is alive, and so is all that it refers to.
"""

import gc
import sys
from _functools import partial  # type: ignore[import-not-found]
from _operator import contains, is_not, methodcaller, not_
from itertools import chain, compress, dropwhile, islice

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from jobtop.actions.heap.in_job.classes import file_of, is_own, module_of, namespace
    from jobtop.actions.heap.in_job.kinds import ATOMS
    from jobtop.actions.heap.in_job.walk import LARGE, Walk

NEWEST = 4000  # objects of each generation
MAX_EXAMINED = 20_000
MAX_ITEMS = 5000  # in a collection that is examined
MAX_LISTED = 3_000_000  # objects that the collector can list without a long pause


def tracked(generation: int, classes: "set[int]", wanted: bool, limit: int, marker: object) -> "list[Any]":
    """A generation's newest objects whose class has, or has not, one of these ids.

    Those that were made after `marker` are the census's own, and are left out. It all happens inside one
    call of C. If another thread ran meanwhile, the list would hold a tuple that the thread has half built,
    and that would raise a SystemError in the job.
    """
    lists: list[list[Any]] = []  # the collector's own list, which has these iterators too, so it is emptied
    newest: list[Any] = []
    found: list[Any] = []
    backward = chain.from_iterable(map(reversed, lists))
    before_marker = backward if generation else dropwhile(partial(is_not, marker), backward)
    matches = map(partial(contains, classes), map(id, map(type, newest)))
    steps = (
        partial(lists.extend, map(gc.get_objects, (generation,))),
        partial(newest.extend, islice(before_marker, limit)),
        partial(found.extend, compress(newest, matches if wanted else map(not_, matches))),
        partial(list, map(list.clear, lists)),
        newest.clear,
    )
    list(map(methodcaller("__call__"), steps))
    objects = [each for each in found if each is not found]
    found.clear()  # it would hold itself, and so the job's objects, if another thread had just collected
    return objects


def generations() -> "list[int]":
    """The generations that are small enough to list, as far as can be told beforehand."""
    if not getattr(sys, "_is_gil_enabled", lambda: True)():
        return []
    if 0 < sys.getallocatedblocks() <= MAX_LISTED:
        return [0, 1, 2]
    if gc.get_count()[0] > MAX_LISTED:
        return []
    return [0, 1] if gc.get_threshold()[0] * gc.get_threshold()[1] <= MAX_LISTED else [0]


class Newest:
    """The newest objects, split into garbage and those that something older or something in C refers to."""

    def __init__(self, walk: "Walk", listed: "list[int]", marker: object) -> None:
        self._walk = walk
        self.objects: list[Any] = []
        for generation in listed:
            self.objects += tracked(generation, {id(tuple), id(frozenset)}, False, NEWEST, marker)
        index = {id(each): at for at, each in enumerate(self.objects)}
        if len(index) < len(self.objects):  # a collection in another thread has moved some
            self.objects, index = [], {}
        edges = [self._edges(at, index) for at, _ in enumerate(self.objects)]  # which grows meanwhile
        outside = list(map(sys.getrefcount, self.objects))
        ours = next(map(sys.getrefcount, [[]]))  # the references that counting adds
        for at in chain.from_iterable(edges):
            outside[at] -= 1
        alive = [at for at, count in enumerate(outside) if count != ours]
        self.held = [self.objects[at] for at in alive]
        reached = set(alive)
        for at in alive:  # which grows meanwhile
            alive += (fresh := [other for other in edges[at] if other not in reached])
            reached.update(fresh)
        self.garbage = [each for at, each in enumerate(self.objects) if at not in reached]
        self.share = len(self.garbage) / max(len(self.objects), 1)
        self.objects.clear()

    def _edges(self, at: int, index: "dict[int, int]") -> "list[int]":
        value = self.objects[at]
        kind = self._walk.kind(value)
        if id(value) in self._walk.seen or kind.form == "cache":  # it is alive
            return []
        if kind.form in ("dict", "sequence", "set", "deque") and kind.base.__len__(value) > MAX_ITEMS:
            return []
        edges = []
        for each in gc.get_referents(value)[: 2 * MAX_ITEMS]:
            if id(each) not in index:
                if len(index) >= MAX_EXAMINED or not _unlisted(each):
                    continue
                index[id(each)] = len(self.objects)
                self.objects.append(each)
            edges.append(index[id(each)])
        return edges

    def report(self) -> "dict[str, Any]":
        sizes, buffers = [0, 0], set()
        classes: dict[tuple[bool, bool, str, str], int] = {}
        for each in self.garbage:
            kind = self._walk.kind(each)
            sizes[0] += kind.own_size(each)
            if kind.measure:
                buffer = kind.measure(each, kind.base)
                sizes[buffer.gpu] += (
                    0 if buffer.key in buffers or -buffer.key in self._walk.seen else buffer.size
                )
                buffers.add(buffer.key or None)
            elif gc.is_tracked(each):
                file = file_of(namespace(module_of(type(each))))
                key = is_own(file), bool(kind.attributes or kind.slots), kind.name, file
                classes[key] = classes.get(key, 0) + 1
        best = max(classes, key=lambda key: (key[0] and classes[key] > 1, key[1], classes[key]), default=None)
        return {
            "size": sizes[0],
            "gpu": sizes[1],
            "share": self.share,
            "kind": best and best[2],
            "file": (best and best[0] and best[3]) or None,
            "count": classes[best] if best else 0,
        }


def _unlisted(value: object) -> bool:
    """Whether it can be part of garbage, though the collector's list, as it is taken here, lacks it."""
    cls = type(value)
    if cls is str or cls is bytes:
        return sys.getsizeof(value) >= LARGE // 16
    return cls is tuple or (id(cls) not in ATOMS and not gc.is_tracked(value) and cls is not type)
