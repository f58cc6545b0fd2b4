"""The rules that find what is wrong, one file or folder for each kind of finding.

To add one, subclass `rule.Rule` in a new file, list it in `RULES` below, and add its kind to
`snapshot.FindingKind`. Its thresholds go in `config/findings.py`.
"""

from jobtop.analysis.findings.gpu_fault import GpuFault
from jobtop.analysis.findings.gpu_unavailable import GpuUnavailable
from jobtop.analysis.findings.idle_gpu import IdleGpu
from jobtop.analysis.findings.limit_soon import LimitSoon
from jobtop.analysis.findings.limit_unseen import LimitUnseen
from jobtop.analysis.findings.oom_killed import OomKilled
from jobtop.analysis.findings.oom_soon import OomSoon
from jobtop.analysis.findings.orphans import Orphans
from jobtop.analysis.findings.rule import Rule
from jobtop.analysis.findings.shm_leftovers import ShmLeftovers
from jobtop.analysis.findings.stale_metadata import StaleMetadata
from jobtop.analysis.findings.stuck import Stuck
from jobtop.analysis.findings.thrashing import Thrashing
from jobtop.analysis.findings.unallocated import Unallocated
from jobtop.analysis.findings.zombies import Zombies

# Findings are shown in this order, so the most urgent come first.
RULES: tuple[type[Rule], ...] = (
    Thrashing,
    OomSoon,
    OomKilled,
    LimitSoon,
    GpuFault,
    GpuUnavailable,
    Orphans,
    Stuck,
    IdleGpu,
    Unallocated,
    ShmLeftovers,
    Zombies,
    StaleMetadata,
    LimitUnseen,
)
