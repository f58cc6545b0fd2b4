"""A GPU's figures in words: the columns of its sensors, links and errors, and a process's share of it."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from jobtop.sample.gpu import GpuDetails, Throttle
from jobtop.snapshot import Gpu, Snapshot
from jobtop.units import format_size
from jobtop_tui.drawing.styled_text import Span

# The worst first. A busy GPU at its power cap is healthy.
THROTTLES: dict[Throttle, Span] = {
    "power-brake": ("power brake", "bad"),
    "hardware-thermal": ("HW thermal", "bad"),
    "hardware": ("HW slowdown", "bad"),
    "thermal": ("thermal", "warn"),
    "power-cap": ("power cap", ""),
    "board-limit": ("board limit", ""),
    "reliability": ("reliability", ""),
    "clock-setting": ("set clocks", ""),
    "sync-boost": ("sync boost", ""),
    "display": ("display", ""),
    "other": ("other", ""),
    "idle": ("idle", "muted"),
}


class Figure(NamedTuple):
    title: str
    name: str  # in a sentence
    field: str  # of Gpu or of GpuDetails; without it the cell is blank
    cell: Callable[[Any], str | Span]  # given the struct that has that field
    width: int
    min_screen: int = 0  # a narrower screen leaves it out
    left: bool = False

    @property
    def is_detail(self) -> bool:
        return self.field in GpuDetails.__struct_fields__

    def source(self, gpu: Gpu) -> Gpu | GpuDetails | None:
        return gpu.details if self.is_detail else gpu

    def span(self, gpu: Gpu) -> Span | None:
        """Its cell, or None if it is unknown."""
        source = self.source(gpu)
        if source is None or getattr(source, self.field) is None:
            return None
        cell = self.cell(source)
        return (cell, "") if isinstance(cell, str) else cell


def gpu_shares(pid: int, snapshot: Snapshot) -> Iterator[str]:
    """A process's share of the time of each GPU that it uses."""
    for gpu in snapshot.gpus:
        for use in gpu.processes or ():
            if use.pid == pid and use.percent is None:
                yield f"unknown on {gpu.label}: {gpu.unknown.get('utilization', 'the driver does not say')}"
            elif use.pid == pid:
                yield f"{use.percent}% of {gpu.label}, where it holds {_shown(use.memory, format_size)}"


def _shown(value: int | None, form: Callable[[int], str] = str) -> str:
    return "?" if value is None else form(value)


def _against(value: int | None, limit: int | None) -> str:
    return f"{value}/{limit}" if limit else f"{value}"


def _throttle(gpu: Gpu) -> Span:
    return next((span for why, span in THROTTLES.items() if why in (gpu.throttled or ())), ("no", "muted"))


def _traffic(sent: int | None, received: int | None) -> Span:
    return (
        f"{_shown(sent, format_size):>5} {_shown(received, format_size):>5}",
        "" if sent or received else "muted",
    )


def _count(errors: int) -> str:
    return str(errors) if errors < 1000 else f"{errors // 1000}k" if errors < 100_000 else "99k+"


def _ecc(gpu: Gpu) -> Span:
    style = "bad strong" if gpu.ecc_uncorrected else "" if gpu.ecc_corrected else "muted"
    return f"{_shown(gpu.ecc_uncorrected, _count)}/{_shown(gpu.ecc_corrected, _count)}", style


FIGURES = (
    Figure("POWER", "power", "power", lambda it: f"{_against(it.power, it.power_limit)}W", 10),
    Figure("TEMP", "temperature", "temperature", lambda it: f"{it.temperature}°C", 5),
    Figure("FAN", "fan", "fan", lambda it: f"{it.fan}%", 4),
    Figure("SM MHz", "clock", "sm_clock", lambda it: _against(it.sm_clock, it.max_sm_clock), 9),
    Figure("MEM MHz", "memory clock", "memory_clock", lambda it: str(it.memory_clock), 7, 96),
    Figure("PERF", "performance state", "performance_state", lambda it: f"P{it.performance_state}", 4, 110),
    Figure("THROTTLED", "throttling", "throttled", _throttle, 11, left=True),
    Figure(
        "MEM%", "memory utilisation", "memory_utilization", lambda it: f"{it.memory_utilization}%", 4, 104
    ),
    Figure("ENC DEC", "video use", "encoder", lambda it: f"{it.encoder}% {_shown(it.decoder):>2}%", 9, 136),
    Figure(
        "LINK",
        "PCIe link",
        "pcie_width",
        lambda it: f"{_shown(it.pcie_generation)}.0 x{it.pcie_width}",
        7,
        118,
    ),
    Figure("PCIe ↑↓/s", "PCIe", "pcie_sent", lambda it: _traffic(it.pcie_sent, it.pcie_received), 11),
    Figure(
        "NVLink ↑↓/s", "NVLink", "nvlink_sent", lambda it: _traffic(it.nvlink_sent, it.nvlink_received), 11
    ),
    Figure("ECC U/C", "ECC", "ecc_uncorrected", _ecc, 7),
    Figure(
        "MODE", "compute mode", "compute_mode", lambda it: it.compute_mode.partition("-")[0], 10, 150, True
    ),
)
