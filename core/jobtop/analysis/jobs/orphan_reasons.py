"""The verdicts that a possible orphan can get, each with the sentence that its finding gives."""

from typing import Literal, NamedTuple


class Verdict(NamedTuple):
    """Whether a process is an orphan, and the sentence that says why."""

    state: Literal["working", "undecided", "suspected", "proven"]
    reason: str = ""


ORDER = ("working", "undecided", "suspected", "proven")  # a tree gets the first that any of it has
WORKING, UNDECIDED = Verdict("working"), Verdict("undecided")
POOLED = Verdict("proven", "A pool's or a DataLoader's worker serves only the process that started it.")
RANK = Verdict("proven", "They are ranks, and their launcher is gone.")
BLOCKED = Verdict("proven", "They wait only on pipes, sockets or locks that no working process holds.")
ASLEEP = Verdict("proven", "They have slept or been stopped since they started, and have written no file.")
HELPER = Verdict("proven", "They serve only the workers of a job that is gone.")
IDLE = Verdict("suspected", "They show no sign of work, but a timer or a signal could still wake them.")
STRANDED = Verdict("suspected", "They wait on a pipe, a queue or a lock that only they hold.")
SERVES = Verdict(
    "suspected", "They still hold a port, but the program that started them to serve it is gone."
)
UNREAD = Verdict("suspected", "jobtop may not read what they wait on.")
WRITES = Verdict("suspected", "They have lost what they worked for, but may still be writing or serving.")
ACTIVE = Verdict("suspected", "They look like a pool's workers, but may be doing work of their own.")
LEFT = Verdict("suspected", "They only sleep, but seem to have been left behind on purpose.")
RANKS_CHILD = Verdict("suspected", "They may be programs that a rank started, and left to work on.")
RANK_AT_WORK = Verdict("suspected", "They are ranks whose launcher is gone, but may be finishing their work.")
HAS_SHELL = Verdict("suspected", "A shell or a terminal runs below them.")
