"""One count of the job's memory, variable by variable, in short steps."""

import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from jobtop.actions.heap.in_job.classes import attempt, class_name, file_of, is_own, module_of, namespace
    from jobtop.actions.heap.in_job.frames import locals_of, running_frames
    from jobtop.actions.heap.in_job.garbage import Newest, generations, tracked
    from jobtop.actions.heap.in_job.kinds import ATOMS
    from jobtop.actions.heap.in_job.tree import Node
    from jobtop.actions.heap.in_job.walk import Walk

STEP = 0.04  # seconds after which a step takes no further variable
MAX_STEP_SECONDS = 0.11  # seconds of CPU after which it leaves the variable that it is in
SMALL_HEAP = 1_000_000  # objects. Listing more takes a step of its own
SEARCHED = 150_000  # of the newest objects of each generation, for generators
MAX_SEEN = 400_000  # bounds the memory that a count takes
MAX_VARIABLES = 20_000  # of one module
GENERATORS = 16  # that are read for each function
_FRAME_OF = {"generator": "gi_frame", "coroutine": "cr_frame", "async_generator": "ag_frame"}


class _OutOfTimeError(Exception):
    pass


class Count:
    """What lasts from one step to the next: ids and names, and never an object of the job's."""

    def __init__(self) -> None:
        self.modules = sorted(
            (name for name in list(sys.modules) if type(name) is str), key=lambda name: name != "__main__"
        )
        self.seen = {id(namespace(name)) for name in self.modules}
        self.done: set[object] = set()
        self.seen.update(map(id, (globals(), sys.modules, self, vars(self), self.seen, self.done)))
        self.files: dict[str, None] = {}
        self.complete = True
        self.chosen: dict[str, list[str]] | None = None  # the libraries' variables to count, if not all
        self.stages = [Count._own_modules, Count._own_frames, Count._generators]
        self.stages += [Count._library_modules, Count._library_frames, Count._newest]

    def step(self) -> "dict[str, Any]":
        self._marker: list[None] = []  # the first object that this step makes
        self._start, self._cpu_start = time.monotonic(), time.thread_time()
        self._deadline = self._cpu_start + MAX_STEP_SECONDS
        self._walk = Walk(self.seen)
        self._answer: dict[str, Any] = {"variables": []}
        self._worked = False
        try:
            while self.stages:
                self._walk.in_libraries = self.stages[0] in (Count._library_modules, Count._library_frames)
                self.stages[0](self)
                del self.stages[0]
        except _OutOfTimeError:
            return self._answer
        finally:
            del self._walk
        return {**self._answer, "finished": True, "complete": self.complete, "files": list(self.files)[:500]}

    def _check_time(self, seconds: float = STEP) -> None:
        # On a busy machine the job would not have had all of that time either.
        taken = max(time.thread_time() - self._cpu_start, (time.monotonic() - self._start) / 2)
        if self._worked and taken > seconds:
            raise _OutOfTimeError

    def _check_time_to_list(self) -> None:
        self._check_time(STEP if sys.getallocatedblocks() < SMALL_HEAP else 0)

    def _variable(
        self, kind: str, scope: str, file: str, name: str, values: "list[Any]", weight: float = 1
    ) -> None:
        self._check_time()
        self._worked = True
        if len(self.seen) > MAX_SEEN:
            self.complete = False
            return
        root = Node(name, scope=scope)
        self._walk.run(root, values, weight, self._deadline)
        rows: list[dict[str, Any]] = []
        root.report(rows, [], root.cut or weight > 1)
        self.complete = self.complete and (self._walk.in_libraries or not root.cut)
        if rows:
            library = self._walk.in_libraries
            found = {"kind": kind, "scope": scope, "file": file, "library": library, "rows": rows}
            self._answer["variables"].append(found)

    def _variables(
        self, kind: str, scope: str, file: str, pairs: "list[tuple[Any, Any]]", owner: object
    ) -> None:
        self._walk.reserved = {id(value) for _, value in pairs}
        for name, value in pairs:
            if id(type(value)) in ATOMS or id(value) in self.seen or type(name) is not str:
                continue
            is_short = type(value) is str and len(value) < 1000
            if not (is_short or name.startswith("__") or (owner, name) in self.done):
                self._variable(kind, scope, file, name, [value])
                self.done.add((owner, name))

    def _module(self, name: str, variables: "dict[str, Any]") -> None:
        if id(variables) not in self.done:
            pairs = (attempt(list, variables.items()) or [])[:MAX_VARIABLES]
            self._variables("global", name, file_of(variables), pairs, id(variables))
            self.done.difference_update([(id(variables), key) for key, _ in pairs if type(key) is str])
            self.done.add(id(variables))

    def _own_modules(self) -> None:
        for name in self.modules:
            variables = namespace(name)
            if name == "__main__" or is_own(file_of(variables)):
                self.files[file_of(variables)] = None
                self._module(name, variables)

    def _library_modules(self) -> None:
        for name in self.modules:
            variables = namespace(name)
            if self.chosen is None and name not in ("jobtop_gc", "jobtop_cuda"):
                self._module(name, variables)
            elif self.chosen and name in self.chosen:
                pairs = [(key, variables.get(key)) for key in self.chosen[name]]
                self._variables("global", name, file_of(variables), pairs, name)

    def _own_frames(self) -> None:
        self._frames(own=True)

    def _library_frames(self) -> None:
        self._frames(own=False)

    def _frames(self, own: bool) -> None:
        for frame, variables in running_frames():
            code = frame.f_code
            if is_own(code.co_filename) == own:
                if own:  # a profiler or `runpy` runs a script in globals that no module has
                    self.files[code.co_filename] = None
                    self.seen.add(id(frame.f_globals))
                    self._module("__main__", frame.f_globals)
                self.complete = self.complete and (variables is not None or not own)
                self._variables("local", code.co_name, code.co_filename, variables or [], id(frame))

    def _generators(self) -> None:
        """Walk the waiting generators. No variable refers to a `for` loop's, or to most asyncio tasks."""
        self._check_time_to_list()
        classes = {id(cls) for cls in object.__subclasses__() if _is_generator_class(cls)}
        by_code: dict[int, list[Any]] = {}
        for generation in generations():
            for each in tracked(generation, classes, True, SEARCHED, self._marker)[:MAX_VARIABLES]:
                code = getattr(each, _FRAME_OF[class_name(type(each))][:3] + "code")
                if id(each) not in self.seen and id(code) not in self.done and is_own(code.co_filename):
                    by_code.setdefault(id(code), []).append(each)
        for key, waiting in by_code.items():
            self._waiting(waiting)
            self.done.add(key)
            self._check_time(2 * STEP)
        self._worked = True

    def _waiting(self, waiting: "list[Any]") -> None:
        sample = waiting[:: len(waiting) // GENERATORS + 1]
        values: dict[str, list[Any]] = {}
        for each in sample:
            if frame := getattr(each, _FRAME_OF[class_name(type(each))]):
                code = frame.f_code
                for name, value in locals_of(frame) or ():
                    values.setdefault(name, []).append(value)
        self._walk.reserved = set()
        # What they all share, such as an event that they wait for, leads back to them, so it comes last.
        shared = {name for name, found in values.items() if len(found) > 1 and found[0] is found[-1]}
        for name in sorted(values, key=shared.__contains__):
            self._worked = False  # one function's variables are not split between steps
            found, weight = (
                (values[name][:1], 1) if name in shared else (values[name], len(waiting) / len(sample))
            )
            self._variable("local", code.co_name, code.co_filename, name, found, weight)

    def _newest(self) -> None:
        self._check_time_to_list()
        listed = generations()
        if not listed:
            return
        newest = Newest(self._walk, listed, self._marker)
        self._answer["garbage"] = {**newest.report(), "all_generations": len(listed) == 3}
        by_class: dict[str, list[Any]] = {}
        for each in newest.held:
            if id(each) not in self.seen and self._walk.kind(each).form not in ("class", "module"):
                by_class.setdefault(class_name(type(each)), []).append(each)
        self._walk.in_libraries, self._walk.reserved = True, set()
        for name, found in by_class.items():
            self._worked = False
            if time.thread_time() < self._deadline:
                self._variable("unnamed", "", "", name, found)


def _is_generator_class(cls: type) -> bool:
    return class_name(cls) in _FRAME_OF and module_of(cls) == "builtins"
