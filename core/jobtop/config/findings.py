"""The `[findings]` table: when something counts as wrong."""

from typing import Annotated

from msgspec import Meta

from jobtop.config.values import Duration, Section, Size
from jobtop.units import HOUR, MIB, MINUTE


class FindingsConfig(Section, frozen=True):
    oom_horizon: Annotated[Duration, Meta(description="Warn of a limit that is this near.")] = Duration(HOUR)
    # A parent that polls its children usually does so every second or two.
    zombie_after: Annotated[Duration, Meta(description="A zombie is unreaped for this long.")] = Duration(3)
    # DataLoader workers notice a dead parent within about 5 s.
    orphan_after: Annotated[
        Duration, Meta(description="Time for workers and /dev/shm files to go by themselves.")
    ] = Duration(20)
    launcher_after: Annotated[
        Duration, Meta(description="A launcher is stuck when its ranks have been dead for this long.")
    ] = Duration(20)
    # The kernel's own hung task warning comes at 2 minutes.
    disk_wait_after: Annotated[
        Duration, Meta(description="A process is stuck after this long in one uninterruptible wait.")
    ] = Duration(2 * MINUTE)
    # As long as NCCL's default timeout in PyTorch.
    stall_after: Annotated[
        Duration, Meta(description="A job that was busy is stuck after this long without progress.")
    ] = Duration(10 * MINUTE)
    idle_gpu_after: Annotated[
        Duration, Meta(description="A job holds GPU memory for this long without using it.")
    ] = Duration(30 * MINUTE)
    throttled_after: Annotated[
        Duration, Meta(description="Heat or the power brake slows a GPU for this long.")
    ] = Duration(MINUTE)
    unallocated_after: Annotated[
        Duration, Meta(description="A user's program runs for this long on a compute node, in no allocation.")
    ] = Duration(20)
    shm_size: Annotated[Size, Meta(description="One user's leftovers in /dev/shm add up to this much.")] = (
        Size(64 * MIB)
    )
