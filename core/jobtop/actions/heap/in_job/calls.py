"""The functions that jobtop calls. It asks for each step of a count, so the census stops when jobtop does."""

import gc
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from jobtop.actions.heap.in_job.classes import attempt, namespace
    from jobtop.actions.heap.in_job.count import Count
    from jobtop.actions.heap.in_job.native import malloc_totals

_counts: "list[Count]" = []


def _quietly(work: "Callable[[], Any]") -> "Any":
    """Run `work` out of reach of the collector and of PyTorch's modes, subclasses and compiler."""
    torch = namespace("torch._C")
    compile_with = namespace("torch._C._dynamo.eval_frame").get("set_eval_frame")
    guard = torch["DisableTorchFunction"]() if "DisableTorchFunction" in torch else None
    collecting = gc.isenabled()
    compiler = compile_with(None) if compile_with else None
    try:
        gc.disable()
        if guard is None:
            return work()
        with guard:
            return work()
    finally:
        if collecting:
            gc.enable()
        if compile_with:
            compile_with(compiler)


def step(begin: bool, chosen: "dict[str, list[str]] | None") -> "dict[str, Any]":
    """Take the next step of a count, or the first step of a new one. `chosen` may narrow as it goes."""

    def work() -> "dict[str, Any]":
        if begin:
            _counts[:] = [Count()]
        _counts[0].chosen = chosen
        answer = _counts[0].step()
        if answer.get("finished"):
            _counts.clear()
        return answer

    return dict(_quietly(work))


def totals(with_malloc: bool) -> "dict[str, Any]":
    """The figures of the whole process that only it can read."""
    start = time.monotonic()
    handlers = namespace("atexit").get("_ncallbacks")
    return {
        "malloc": malloc_totals() if with_malloc else None,
        "blocks": sys.getallocatedblocks(),
        "gpu": _cuda_allocated(),
        "exit_handlers": handlers() if handlers else 0,
        "modules": len(sys.modules),
        "collecting": gc.isenabled(),
        "seconds": time.monotonic() - start,
    }


def _cuda_allocated() -> "int | None":
    """The bytes in PyTorch's CUDA tensors. It starts CUDA in no process, and on no further device."""
    torch, cuda = namespace("torch._C"), namespace("torch.cuda")
    if (
        cuda.get("_initialized") is not True
        or "_cuda_memoryStats" not in torch
        or torch["_cuda_isInBadFork"]()
    ):
        return None
    devices = range(attempt(torch["_cuda_getDeviceCount"]) or 0)
    found = [attempt(torch["_cuda_memoryStats"], device) for device in devices]
    return sum(stats["allocated_bytes"]["all"]["current"] for stats in found if stats)
