"""The part of the census that runs inside a job, on its main thread, under CPython 3.8 or newer.

jobtop sends this file, and then the others, which `load` runs in this one namespace. They import only
built-in modules, call none of the job's code, and hold none of its objects from one call to the next.
"""

_ANNOTATIONS = 0x1000000  # the flag of `from __future__ import annotations`


def load(sources: "list[str]") -> None:
    file = load.__code__.co_filename
    for source in sources:
        exec(compile(source, file, "exec", _ANNOTATIONS, dont_inherit=True), globals())
