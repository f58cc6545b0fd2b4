"""The main screen's keys. They follow htop's, and the help and the command palette are made from them.

A meaning has at most 31 characters, so that the help shows every key at once at 80x24.
"""

from textual.binding import Binding


def _key(keys: str, shown: str, action: str, meaning: str) -> Binding:
    return Binding(keys, action, meaning, key_display=shown)


MONITOR_KEYS = (
    _key("enter", "Enter", "details", "Details of a row or a finding"),
    _key("w", "w", "why", "Why it hangs or leaks"),
    _key("H", "H", "list('threads')", "Threads of a process"),
    _key("o", "o", "list('files')", "Open files, sockets and pipes"),
    _key("l", "l", "limits", "Every limit, and what fills it"),
    _key("G", "G", "gpus", "Every GPU, in detail"),
    _key("k,f9", "k F9", "act('kill')", "Kill or signal; it asks first"),
    _key("g", "g", "act('gc')", "Force a garbage collection"),
    _key("C", "C", "act('save')", "Send the checkpoint signal"),
    _key("r", "r", "act('reset')", "Metadata files; reset the stale"),
    _key("space", "Space", "tag", "Tag, to act on several at once"),
    _key("U", "U", "untag", "Untag all"),
    _key("f3,ctrl+f", "F3 ^F", "search", "Search; F3 for the next match"),
    _key("1", "0-9", "go_to_pid('1')", "Type a pid to go to it"),
    _key("F", "F", "follow", "Follow a process into any fold"),
    _key("slash,backslash,f4", "/ F4", "filter", "Filter by text"),
    _key("u", "u", "user", "Show one user's processes"),
    _key("Z", "Z", "problems", "Show only problems"),
    _key("escape", "Esc", "back", "Clear filters and tags; go back"),
    _key("question_mark,h,f1", "? F1", "help", "Help"),
    _key("q,f10", "q F10", "app.quit", "Quit"),
    _key("f2,S", "F2 S", "setup", "Setup: columns and sort order"),
    _key("number_sign", "#", "switch('cores')", "CPU use of each core"),
    _key("t,f5", "t F5", "switch('flat')", "Tree or flat list"),
    _key("plus,equals_sign", "+", "fold(True)", "Open a job, a tree or a fold"),
    _key("minus", "-", "fold(False)", "Close it, or go to its parent"),
    _key("asterisk", "*", "fold_all", "Close or open all jobs"),
    _key("right", "→", "sideways(True)", "Open, or scroll the commands"),
    _key("left", "←", "sideways(False)", "Scroll back, or close"),
    _key("dollar_sign,ctrl+e", "$", "scroll_commands(9999)", "Scroll to the commands' end"),
    _key("circumflex_accent,ctrl+a", "^", "scroll_commands(-9999)", "Scroll back to their start"),
    _key("f6,greater_than_sign,less_than_sign,full_stop", "F6 >", "sort", "Sort by a column, or urgency"),
    _key("M", "M", "sort_by('MEM')", "Sort by memory"),
    _key("P", "P", "sort_by('CPU%')", "Sort by CPU"),
    _key("T", "T", "sort_by('AGE')", "Sort by age"),
    _key("N", "N", "sort_by('PID')", "Sort by pid"),
    _key("I", "I", "switch('reverse')", "Reverse the order"),
    _key("s", "s", "span", "Change the sparklines' span"),
    _key("p", "p", "pause", "Pause; sampling goes on"),
    *(Binding(digit, f"go_to_pid('{digit}')") for digit in "023456789"),
    *(Binding(key, f"move('{key}')") for key in ("up", "down", "pageup", "pagedown", "home", "end")),
)
