"""The `jobtop` command and its screen."""

import os
import sys

# PYTHONPATH is the job's. Its click or msgspec, perhaps built for another Python, must not stop jobtop
# from starting it, so those folders come last unless jobtop itself was found there.
if _given := os.environ.get("PYTHONPATH"):
    _folders = set(map(os.path.abspath, _given.split(os.pathsep)))
    if os.path.dirname(os.path.dirname(__file__)) not in _folders:
        sys.path.sort(key=_folders.__contains__)
