"""Loads jobtop's GC hook, then steps aside for the `sitecustomize` that it hid.

Every Python that a job starts runs this file, so its syntax suits 2.7 too.
"""

import os
import sys

try:
    if sys.hexversion >= 0x03080000:
        __import__("jobtop_gc")
except Exception as error:  # noqa: BLE001
    sys.stderr.write("jobtop: this Python runs without the GC hook: " + repr(error) + "\n")

sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
_this = sys.modules.pop("sitecustomize")  # Python 2 empties a module that nothing refers to
__import__("sitecustomize")  # if there is no other, `site` expects the ImportError
