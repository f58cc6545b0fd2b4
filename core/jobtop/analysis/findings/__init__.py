"""One rule a file."""

from jobtop.analysis.findings.gpu_unavailable import GpuUnavailable
from jobtop.analysis.findings.idle_gpu import IdleGpu
from jobtop.analysis.findings.limit_unseen import LimitUnseen
from jobtop.analysis.findings.oom_killed import OomKilled
from jobtop.analysis.findings.oom_soon import OomSoon
from jobtop.analysis.findings.orphans import Orphans
from jobtop.analysis.findings.rule import Rule
from jobtop.analysis.findings.shm_leftovers import ShmLeftovers
from jobtop.analysis.findings.stale_metadata import StaleMetadata
from jobtop.analysis.findings.stuck import Stuck
from jobtop.analysis.findings.zombies import Zombies

# The most urgent first.
RULES: tuple[type[Rule], ...] = (
    OomSoon,
    OomKilled,
    GpuUnavailable,
    Orphans,
    Stuck,
    IdleGpu,
    ShmLeftovers,
    Zombies,
    StaleMetadata,
    LimitUnseen,
)
