"""Says whether the attached job ended for want of GPU memory. The driver keeps no record of that."""

from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from jobtop.analysis.ending import AFTERMATH_SECONDS
from jobtop.analysis.jobs.ranks import with_rank
from jobtop.sample.gpu import GpuNeighbour, GpuSample, PythonExit
from jobtop.sample.tick import Sample
from jobtop.snapshot import Ending, Gpu, GpuOom, Process

FULL_SHARE = 0.95
RISE_SHARE = 0.01  # of a GPU; less is not growth
BRIM_SHARE = 0.98  # from here on, a leak that is too slow for RISE_SHARE counts by its forecast
UNTOLD_SECONDS = 10  # with no exit status to show a failure, the end must follow the rise this closely
SIGABRT = 6  # how C++ ends on an exception
_FIRST_SIGNAL_CODE = 129  # from here on, a shell reports its child's signal


class _Moment(NamedTuple):
    """One GPU at one sample."""

    clock: float
    label: str
    gpu: GpuSample
    neighbours: tuple[GpuNeighbour, ...]
    holders: dict[int, str]  # the job's processes on it, by pid

    @property
    def share(self) -> float:
        return (self.gpu.used or 0) / (self.gpu.total or 1)

    @property
    def own(self) -> int | None:
        uses = self.gpu.processes or ()
        is_known = uses and all(use.pid is not None and use.memory is not None for use in uses)
        return sum(use.memory or 0 for use in uses) if is_known else None


class GpuOoms:
    """Keeps the last minute of each GPU of an attached job, whose memory is free once it has died."""

    def __init__(self) -> None:
        self._moments: dict[str, deque[_Moment]] = {}
        self._grew: dict[str, tuple[float, float]] = {}  # each GPU's share, and when it last rose to that

    def update(self, sample: Sample, gpus: tuple[Gpu, ...], processes: Mapping[int, Process]) -> None:
        if not sample.attached or sample.exit:
            return
        for gpu, reading in zip(gpus, sample.gpus.gpus, strict=True):
            neighbours = tuple(it for it in sample.traces.gpu_neighbours or () if it.gpu == gpu.uuid)
            holders = {
                pid: with_rank(f"{processes[pid].name} {pid}", processes[pid].rank) for pid in gpu.pids
            }
            is_forecast = any(processes[pid].oom_limit == gpu.label for pid in gpu.pids)
            moment = _Moment(sample.clock, gpu.label, reading, neighbours, holders)
            moments = self._moments.setdefault(gpu.uuid, deque())
            moments.append(moment)
            while sample.clock - moments[0].clock > AFTERMATH_SECONDS:
                moments.popleft()
            share, when = self._grew.get(gpu.uuid, (moment.share, sample.attached.start_time))
            if moment.share >= share + RISE_SHARE or (is_forecast and moment.share >= BRIM_SHARE):
                share, when = moment.share, sample.clock
            self._grew[gpu.uuid] = min(share, moment.share), when

    def explain(self, ending: Ending | None, sample: Sample) -> Ending | None:
        """The ending, with the OOM if there was one."""
        if not ending or not _may_have_failed_by_itself(ending):
            return ending
        exits = [
            it for it in sample.traces.python_exits or () if sample.clock - it.clock <= AFTERMATH_SECONDS
        ]
        used = [_fullest(moments) for moments in self._moments.values() if _is_used(moments, sample)]
        holders = {
            pid: who for kept in self._moments.values() for it in kept for pid, who in it.holders.items()
        }
        causes = {
            it.cause: it for it in reversed(exits) if it.cause != "error" or it.used_cuda or it.pid in holders
        }
        if told := causes.get("oom") or (None if "error" in causes else causes.get("caught-oom")):
            moment = self._place_of(told, used)
        else:
            moment = max(used, key=lambda it: it.share, default=None)
            if causes or not moment or not self._has_just_filled(moment, ending, sample):
                return ending
        oom = _described(moment, told)
        who = holders.get(told.pid, f"pid {told.pid}") if told and told.pid != ending.pid else "it"
        because = "after" if oom.proven else "probably because"
        summary = f"{ending.summary}, {because} {who} {ran_out(oom)}"
        if ending.cause == "unknown":
            summary = f"{ending.summary}, but it probably {ran_out(oom)}"
        return replace(ending, summary=summary, gpu_oom=oom)

    def _place_of(self, told: PythonExit, used: list[_Moment]) -> _Moment | None:
        """The GPU that the process named, or else the only one that it can have meant."""
        every = list(map(_fullest, self._moments.values()))
        named = [it for it in every if it.gpu.uuid.partition("-")[2] == told.gpu]
        held = [
            _fullest(kept) for kept in self._moments.values() if any(told.pid in it.holders for it in kept)
        ]
        candidates = named or held or used or every
        if len(candidates) > 1:
            candidates = [it for it in candidates if it.share >= FULL_SHARE and (held or used)]
        return candidates[0] if len(candidates) == 1 else None

    def _has_just_filled(self, moment: _Moment, ending: Ending, sample: Sample) -> bool:
        """A GPU that has long been full tells nothing, since an allocator keeps what it once took."""
        if moment.share < FULL_SHARE:
            return False
        grew = self._grew[moment.gpu.uuid][1]
        if ending.cause != "unknown":
            return sample.clock - grew <= AFTERMATH_SECONDS
        was_seen = sample.attached is not None and grew > sample.attached.start_time
        held = [it.clock for it in self._moments[moment.gpu.uuid] if it.holders]
        return was_seen and bool(held) and 0 <= held[-1] - grew <= UNTOLD_SECONDS


def ran_out(oom: GpuOom) -> str:
    return f"ran out of memory on {oom.gpu or 'a GPU'} (CUDA OOM)"


def _may_have_failed_by_itself(ending: Ending) -> bool:
    if ending.cause == "unknown":
        return True
    if ending.cause == "signalled":
        return ending.signal == SIGABRT
    code = ending.exit_code if ending.cause == "exited" else None
    return bool(code and (code < _FIRST_SIGNAL_CODE or code in {128 + SIGABRT, 255}))


def _is_used(moments: deque[_Moment], sample: Sample) -> bool:
    """In a container, a process that the driver names by the host's pid may be the job's, if it grew."""
    shares = [it.share for it in moments]
    may_be_own = sample.contained and max(shares) - shares[0] >= RISE_SHARE
    return any(it.holders or (may_be_own and it.gpu.processes) for it in moments)


def _fullest(moments: deque[_Moment]) -> _Moment:
    return max(reversed(moments), key=lambda it: (bool(it.holders), it.share))


def _described(moment: _Moment | None, told: PythonExit | None) -> GpuOom:
    oom = GpuOom(proven=told is not None and told.cause == "oom")
    if told:
        oom = replace(oom, requested=told.requested, allocated=told.allocated, cached=told.cached)
    if not moment:
        return oom
    gpu, neighbours = moment.gpu, sorted(moment.neighbours, key=lambda it: -it.memory)
    return replace(
        oom, gpu=moment.label, peak=gpu.used, total=gpu.total, own=moment.own, neighbours=tuple(neighbours)
    )
