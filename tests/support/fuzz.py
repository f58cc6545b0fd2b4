"""Seeded bursts of keys, mouse reports and resizes, as a terminal sends them."""

import random

from tests.support.terminal import DOWN, END, ENTER, RIGHT, UP

ESCAPE = "\x1b[27u"  # a bare one would join the key after it
LEFT, PALETTE, SORT = "\x1b[D", "\x10", "\x1b[17~"
SIZES = [(100, 30), (80, 24), (160, 48), (80, 24), (40, 12), (21, 5), (1, 1), (300, 2), (5, 60)]
_KEYS = [
    *(ENTER, ESCAPE) * 10,
    *(UP, DOWN, RIGHT, "\t", PALETTE, SORT, "q") * 3,
    *(LEFT, END, "\x1b[H", "\x1b[5~", "\x1b[6~", "\x1b[Z", "\x7f", "\x15", "\x11", "\x03"),
    *"kkggrrlZut+-* UMPTNIsp?/acfR[].,{}nbe05é名\\FS#Ho$^d",
    *("\x1b[I", "\x1b[O", "\x1b[200~pasted\n[/b]\x1b[201~"),  # focus, blur, a paste
    *(f"{opener}\x1b[6~" for opener in (PALETTE, SORT)),
    *(RIGHT + ENTER, f"{PALETTE}theme{ENTER}", f"{PALETTE}kill{ENTER}"),
]


class Fuzz:
    def __init__(self, terminal, seed, without=()):
        self.sent = 0
        self._terminal, self._random = terminal, random.Random(seed)
        self._keys = [key for key in _KEYS if key not in without]

    def burst(self):
        """Send a few events with no pause between them, some of them twice or three times."""
        choose = self._random.choice
        if self._random.random() < 0.1:
            self._terminal.resize(*choose(SIZES))
            self.sent += 1
        events = []
        for _ in range(choose([1, 2, 3, 6])):
            events += [choose(self._keys) if self._random.random() < 0.7 else self._mouse()] * choose(
                [1, 1, 2, 3]
            )
        self._terminal.type("".join(events))
        self.sent += len(events)

    def _mouse(self):
        choose, screen = self._random.choice, self._terminal.screen
        x = choose([self._random.randint(1, screen.columns + 2), screen.columns // 2 + 1])
        middle = max(screen.lines // 2 + self._random.randint(-5, 5), 1)
        y = choose([self._random.randint(1, screen.lines + 2), middle, middle, screen.lines])
        at = f"{x};{y}"
        click = f"\x1b[<0;{at}M\x1b[<0;{at}m"
        others = [f"\x1b[<{button};{at}M" for button in (0, 2, 32, 35, 64, 65)]  # press, drag, move, wheel
        return choose([click] * 8 + others + [f"\x1b[<0;{at}m"])
