"""The child's entry point: python -I -S nvml_child PARENT_PID FOLDER_OF_PYNVML"""

import importlib
import os
import sys

if __name__ == "__main__":
    sys.path += [os.path.dirname(os.path.dirname(__file__)), sys.argv[2]]
    importlib.import_module("nvml_child.serve").serve(int(sys.argv[1]))
