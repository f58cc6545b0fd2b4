"""Watch ML and HPC jobs on Linux. `__all__` is the whole public API; the modules below it are internal."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jobtop.analysis.forecasting.forecaster import Forecaster
    from jobtop.monitor import Monitor
    from jobtop.snapshot import Finding, Forecast, Gpu, Job, Limit, Process, Snapshot

__all__ = ["Finding", "Forecast", "Forecaster", "Gpu", "Job", "Limit", "Monitor", "Process", "Snapshot"]

_MODULES = {"Forecaster": "analysis.forecasting.forecaster", "Monitor": "monitor"}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Import on first use: every command passes through this file, and start-up time counts."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"jobtop.{_MODULES.get(name, 'snapshot')}"), name)
