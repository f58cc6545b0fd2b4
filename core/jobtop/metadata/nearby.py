"""Finds the metadata files in the folders where processes work."""

import contextlib
import threading
import time
from collections.abc import Iterable

from jobtop.config.metadata import MetadataConfig
from jobtop.errors import BadInputError
from jobtop.metadata.context import ScanContext
from jobtop.metadata.process_index import ProcessIndex
from jobtop.metadata.scan import Scanner, json_safe
from jobtop.sample.process import ProcessId
from jobtop.sample.tick import MetadataFile
from jobtop.text import printable

SEARCH = 1.0  # seconds: a kill waits for it, and a working folder can be a whole home
MAX_FOLDERS = 32


def nearby(
    processes: Iterable[ProcessId], config: MetadataConfig, seconds: float = SEARCH
) -> dict[str, tuple[MetadataFile, ...]]:
    """The unfinished files that turn up in that time, the shallowest first, by working folder."""
    index, deadline = ProcessIndex(), time.monotonic() + seconds
    found: dict[str, list[MetadataFile]] = {}
    for process in processes:
        with contextlib.suppress(OSError):
            if len(found) < MAX_FOLDERS and index.is_running(process):
                found[index.procfs.link(process.pid, "cwd")] = []
    found.pop("/", None)

    def search(root: str) -> None:
        scanner, context = Scanner(config), ScanContext(config, index=index)
        with contextlib.suppress(BadInputError):
            for folder in scanner.folders(root, quick=True):
                for file in scanner.judge(folder.files, context):
                    if file.verdict not in ("finished", "unreadable"):
                        found[root].append(json_safe(file))
                    if time.monotonic() > deadline:
                        return
                if time.monotonic() > deadline:
                    return

    threads = [threading.Thread(target=search, args=(root,), daemon=True) for root in found]
    with contextlib.suppress(RuntimeError):  # the user is out of tasks, and the kill must go ahead
        for thread in threads:
            thread.start()
    for thread in filter(threading.Thread.is_alive, threads):
        thread.join(max(deadline - time.monotonic(), 0))
    return {printable(root): tuple(inside) for root, inside in found.items() if inside}
