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
    _key("H", "H", "list('threads')", "A process's threads"),
    _key("o", "o", "list('files')", "A process's open files, sockets and pipes"),
    _key("slash,f3", "/ F3", "search", "Search; then F3 or ↓ for the next match, and ↑ for the one before"),
    _key("backslash,f4", "\\ F4", "filter", "Filter by pid, user, job or command"),
    _key("F", "F", "follow", "Follow a process: keep it in view, whatever folds"),
    _key("Z", "Z", "problems", "Show only problems"),
    _key("u", "u", "user", "Show one user's processes"),
    _key("t,f5", "t F5", "switch('flat')", "Switch between tree and flat list"),
    _key("plus,equals_sign", "+", "fold(True)", "Open a job, a tree or a fold"),
    _key("minus", "-", "fold(False)", "Close it, or go to its parent"),
    _key("right", "→", "sideways(True)", "Open a row, or else scroll through the whole commands"),
    _key("left", "←", "sideways(False)", "Scroll back, or else close a row"),
    _key("dollar_sign,ctrl+e", "$", "scroll_commands(9999)", "Scroll to the end of the commands"),
    _key("circumflex_accent,ctrl+a", "^", "scroll_commands(-9999)", "Scroll back to their start"),
    _key("asterisk", "*", "fold_all", "Close or open all jobs"),
    _key("space", "Space", "tag", "Tag, to act on several at once"),
    _key("U", "U", "untag", "Untag all"),
    _key("f2,S", "F2 S", "setup", "Setup: choose the columns and the sort order, which are saved"),
    _key("number_sign", "#", "switch('cores')", "Show or hide the CPU use of each core"),
    _key("f6,greater_than_sign,less_than_sign,full_stop", "F6 >", "sort", "Sort by a column"),
    _key("M", "M", "sort_by('MEM')", "Sort by memory"),
    _key("P", "P", "sort_by('CPU%')", "Sort by CPU"),
    _key("T", "T", "sort_by('AGE')", "Sort by age"),
    _key("N", "N", "sort_by('PID')", "Sort by pid"),
    _key("I", "I", "switch('reverse')", "Reverse the order"),
    _key("s", "s", "span", "Change the span of the sparklines"),
    _key("p", "p", "pause", "Pause the screen; sampling goes on"),
    _key("escape", "Esc", "back", "Clear the filters, then the tags, then go back"),
    _key("question_mark,h,f1", "? F1", "help", "Help"),
    _key("q,f10", "q F10", "app.quit", "Quit"),
    _key("1", "0-9", "go_to_pid('1')", "Type a pid to go to its process"),
    *(Binding(digit, f"go_to_pid('{digit}')") for digit in "023456789"),
    *(Binding(key, f"move('{key}')") for key in ("up", "down", "pageup", "pagedown", "home", "end")),
)
