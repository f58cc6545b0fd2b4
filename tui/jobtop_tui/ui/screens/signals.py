"""Every signal with its label in the kill dialog, the usual ones first."""

import signal

from jobtop.text import signal_name

_USUAL: dict[int, str] = {
    signal.SIGTERM: "ask it to end, then SIGKILL",
    signal.SIGKILL: "end it at once",
    signal.SIGINT: "as Ctrl-C does",
    signal.SIGHUP: "as a closed terminal does",
    signal.SIGUSR1: "ends it unless it is caught",
    signal.SIGUSR2: "ends it unless it is caught",
    signal.SIGSTOP: "pause it",
    signal.SIGCONT: "let it go on",
}


def _label(number: int) -> str:
    is_real_time = signal.SIGRTMIN < number < signal.SIGRTMAX
    name = f"SIGRTMIN+{number - signal.SIGRTMIN}" if is_real_time else signal_name(number)
    return f"{number:>2} {name:<9} {_USUAL.get(number, '')}".rstrip()


SIGNALS = [(_label(it), int(it)) for it in (*_USUAL, *sorted(signal.valid_signals() - _USUAL.keys()))]
