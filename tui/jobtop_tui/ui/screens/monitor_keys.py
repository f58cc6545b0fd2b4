"""The main screen's keys. They follow htop's, and the help and the command palette are made from them."""

from textual.binding import Binding


def _key(keys: str, shown: str, action: str, meaning: str) -> Binding:
    return Binding(keys, action, meaning, key_display=shown)


MONITOR_KEYS = (
    _key("enter", "Enter", "details", "Details of a process, job or finding"),
    _key("w", "w", "why", "Why it waits or grows: its stacks, and what holds its memory"),
    _key("k,f9", "k F9", "act('kill')", "Kill, after showing the targets"),
    _key("g", "g", "act('gc')", "Force a garbage collection"),
    _key("C", "C", "act('save')", "Send a job its checkpoint signal"),
    _key("r", "r", "act('reset')", "Job metadata files, and resetting the stale ones"),
    _key("l", "l", "limits", "Every limit, and what fills it"),
    _key("G", "G", "gpus", "Every GPU: its history, power, clocks, traffic, errors and processes"),
    _key("slash,f3,f4", "/ F4", "filter", "Filter by pid, user, job or command"),
    _key("Z", "Z", "toggle_view('problems')", "Show only problems"),
    _key("u", "u", "user", "Show one user's processes"),
    _key("t,f5", "t F5", "toggle_view('flat')", "Switch between tree and flat list"),
    _key("plus,equals_sign,right", "+ →", "fold(True)", "Open a job, a tree or a fold"),
    _key("minus,left", "- ←", "fold(False)", "Close it, or go to its parent"),
    _key("asterisk", "*", "fold_all", "Close or open all jobs"),
    _key("space", "Space", "tag", "Tag, to act on several at once"),
    _key("U", "U", "untag", "Untag all"),
    _key("f6,greater_than_sign,less_than_sign", "F6 >", "sort", "Sort by a column"),
    _key("M", "M", "sort_by('MEM')", "Sort by memory"),
    _key("P", "P", "sort_by('CPU%')", "Sort by CPU"),
    _key("T", "T", "sort_by('AGE')", "Sort by age"),
    _key("N", "N", "sort_by('PID')", "Sort by pid"),
    _key("I", "I", "toggle_view('reverse')", "Reverse the order"),
    _key("s", "s", "span", "Change the span of the sparklines"),
    _key("p", "p", "pause", "Pause the screen; sampling goes on"),
    _key("escape", "Esc", "back", "Clear the filters, then the tags, then go back"),
    _key("question_mark,h,f1", "? F1", "help", "Help"),
    _key("q,f10", "q F10", "app.quit", "Quit"),
    *(Binding(key, f"move('{key}')") for key in ("up", "down", "pageup", "pagedown", "home", "end")),
)
