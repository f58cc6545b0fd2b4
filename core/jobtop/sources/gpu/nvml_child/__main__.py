"""The child's entry point: python -I -S nvml_child PARENT_PID"""

import importlib
import os
import sys

if __name__ == "__main__":
    sys.path.append(os.path.dirname(os.path.dirname(__file__)))
    importlib.import_module("nvml_child.serve").serve(int(sys.argv[1]))
