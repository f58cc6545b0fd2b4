"""The sentences of a verdict on a job that ran out of GPU memory."""

from collections.abc import Iterator

from jobtop.postmortem.wording import listed
from jobtop.snapshot import GpuOom
from jobtop.text import counted
from jobtop.units import format_size


def gpu_oom_lines(oom: GpuOom) -> Iterator[str]:
    if oom.peak is not None and oom.total:
        own = f", of which the job held {format_size(oom.own)}" if oom.own else ""
        yield f"In the samples, {oom.gpu} peaked at {format_size(oom.peak)} of {format_size(oom.total)}{own}."
    holders = [f"{it.name} {it.pid} ({format_size(it.memory)})" for it in oom.neighbours if it.name]
    if sizes := [it.memory for it in oom.neighbours if not it.name]:
        holders.append(f"{counted(len(sizes), 'process')} of other users ({format_size(sum(sizes))})")
    if holders:
        yield f"Outside the job, its memory was held by {listed(holders)}."
    if oom.requested is None or oom.allocated is None or oom.cached is None:
        return
    yield (
        f"PyTorch asked for {format_size(oom.requested)} more, with {format_size(oom.allocated)} in tensors"
        f" and {format_size(oom.cached)} cached."
    )
    if oom.cached >= oom.requested:
        yield "The cache had that much, but in pieces: try PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True."
