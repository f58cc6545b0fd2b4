"""Draws the plan of a checkpoint signal, for the dialog and the command."""

from jobtop.actions.save import SavePlan
from jobtop.text import counted, printable, signal_name
from jobtop_tui.drawing.styled_text import Line, clip, crop, inset
from jobtop_tui.drawing.table import named_command


def save_lines(plan: SavePlan, width: int) -> list[Line]:
    what = f"{signal_name(plan.signal)} to {counted(len(plan.targets), 'process')}, once:"
    lines = [*inset(what, width, "strong"), [(f" {'PID':>7} {'USER':<8} RANK  COMMAND", "muted")]]
    for target in plan.targets:
        rank = "" if target.rank is None else target.rank
        figures = f" {target.process.pid:>7} {clip(printable(target.user), 8):<8} {rank:>4}  "
        lines.append(crop([(figures, ""), *named_command(target.name, target.command)], width))
    remarks = (*(f"Skipped: {process}" for process in plan.skipped), *plan.notes)
    return [*lines, *(line for remark in remarks for line in inset(remark, width, "warn"))]
