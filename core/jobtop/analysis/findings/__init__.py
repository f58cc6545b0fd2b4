"""One rule a file."""

from jobtop.analysis.findings.gpu_unavailable import GpuUnavailable
from jobtop.analysis.findings.limit_unseen import LimitUnseen
from jobtop.analysis.findings.oom_killed import OomKilled
from jobtop.analysis.findings.oom_soon import OomSoon
from jobtop.analysis.findings.stale_metadata import StaleMetadata
from jobtop.analysis.scene import Rule

# The most urgent first.
RULES: tuple[type[Rule], ...] = (
    OomSoon,
    OomKilled,
    GpuUnavailable,
    StaleMetadata,
    LimitUnseen,
)
