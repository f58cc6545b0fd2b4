"""Loads jobtop's GC hook, then steps aside for the `sitecustomize` that it hid.

Every Python that a job starts runs this file, so its syntax suits 2.7 too.
"""

import os
import sys

try:
    if sys.hexversion >= 0x03080000:
        __import__("jobtop_gc")
        __import__("jobtop_cuda")
except Exception as error:  # noqa: BLE001
    sys.stderr.write("jobtop: this Python runs without the GC hook: " + repr(error) + "\n")

_folder = os.path.dirname(__file__)
_entries = os.environ.get("PYTHONPATH", "").split(os.pathsep)
# A final slash says that PYTHONPATH was empty. `$PYTHONPATH:/x` would then have named the working folder.
if len(_entries) > 1 and _folder + "/" in _entries and os.stat(".").st_nlink:
    _path = [os.getcwd() if entry == _folder else entry for entry in sys.path]
    sys.path[:] = [entry for index, entry in enumerate(_path) if entry not in _path[:index]]
sys.path[:] = [entry for entry in sys.path if entry != _folder]
_this = sys.modules.pop("sitecustomize")  # Python 2 empties a module that nothing refers to
__import__("sitecustomize")  # if there is no other, `site` expects the ImportError
