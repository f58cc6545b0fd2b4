import threading
import traceback
import types

_initialized, _queued_calls, _initialization_lock = False, [], threading.Lock()


def _lazy_call(call):
    with _initialization_lock:
        traceback.format_stack()
        _queued_calls.append(call)


_lazy_call(int)

from torch import _C  # noqa: E402 (PyTorch too imports more once `_lazy_call` exists)

OutOfMemoryError = _C.OutOfMemoryError
memory_stats_as_nested_dict, mem_get_info, device_count = (
    _C._cuda_memoryStats,
    _C.memory_info,
    _C._cuda_getDeviceCount,
)


def init():
    global _initialized  # noqa: PLW0603
    if not _initialized:
        _C._cuda_init()
        for call in _queued_calls:
            call()
        _initialized = True


def is_available():
    return True


def is_initialized():
    return _initialized


def get_device_properties(device):
    return types.SimpleNamespace(uuid="5ca1ab1e")


def memory_allocated(device=0):
    return _C.sizes["allocated"]


def memory_reserved(device=0):
    return _C.sizes["reserved"]


def empty_cache():
    _C.tell(reserved=_C.sizes["allocated"] + _C.sizes["split"])


def synchronize():
    pass
