"""The main screen on a recording, with a timeline and the keys of a player."""

from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from jobtop.postmortem.wording import moment
from jobtop.recording.player import Player, Position
from jobtop.snapshot import Snapshot
from jobtop.units import format_duration
from jobtop_tui.drawing.hints import Hint
from jobtop_tui.drawing.styled_text import Line, width_of
from jobtop_tui.ui.screens.monitor import MonitorScreen
from jobtop_tui.ui.widgets.canvas import Canvas

SKIP = 0.02  # the fraction of the recording that one key press skips
_MARKS = {"finding": ("!", "warn strong"), "action": ("*", "good strong"), "signal": ("!", "warn strong")}


class ReplayScreen(MonitorScreen):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("k,f9,g", "refuse"),
        Binding("space,p", "play", "Play or pause", key_display="Space p"),
        Binding("right_square_bracket", "speed(1)", "Play faster", key_display="]"),
        Binding("left_square_bracket", "speed(-1)", "Play slower", key_display="["),
        Binding("full_stop", "step(True)", "Step one sample forward", key_display="."),
        Binding("comma", "step(False)", "Step one sample back", key_display=","),
        Binding("right_curly_bracket,shift+right", "skip(1)", "Skip forward", key_display="}"),
        Binding("left_curly_bracket,shift+left", "skip(-1)", "Skip back", key_display="{"),
        Binding("n", "finding(True)", "Jump to the next finding", key_display="n"),
        Binding("b", "finding(False)", "Jump back to the finding before", key_display="b"),
        Binding("e", "end", "Jump to the end", key_display="e"),
        Binding("0", "seek(0)", "Jump to the start; 1 to 9 jump to that tenth", key_display="0-9"),
        *(Binding(str(tenth), f"seek({tenth / 10})") for tenth in range(1, 10)),
    ]

    def __init__(self, player: Player) -> None:
        super().__init__(player, player.snapshot)
        self._player = player
        self._timeline = Canvas(self._draw_timeline).add_class("one-line")
        self._track = range(0)  # the timeline's cells

    def compose(self) -> ComposeResult:
        yield from (self.canvas, self._timeline, self.key_bar)

    def show(self, snapshot: Snapshot) -> None:
        super().show(snapshot)
        self._timeline.redraw()
        if self._player.message:
            self.key_bar.say(self._player.message)
        self.key_bar.redraw()

    def badges(self) -> list[str]:
        return ["REPLAY"]

    def hints(self) -> list[Hint]:
        return [
            Hint("space", "pause" if self._player.playing else "play"),
            Hint("]", "faster"),
            Hint("[", "slower", optional=True),
            Hint(".", "step"),
            Hint("n", "next finding"),
            Hint("e", "end"),
            Hint("enter", "details", optional=True),
            Hint(",", "step back", optional=True),
            Hint("}", "skip", optional=True),
            Hint("/", "filter", optional=True),
            Hint("?", "help"),
            Hint("q", "quit"),
        ]

    def on_click(self, event: events.Click) -> None:
        if event.widget is self._timeline and event.x in self._track:
            self._player.seek(self._track.index(event.x) / max(len(self._track) - 1, 1))

    def action_refuse(self) -> None:
        self.key_bar.say("This is a recording, so actions are off.")

    def action_play(self) -> None:
        self._player.toggle()

    def action_speed(self, steps: int) -> None:
        self._player.change_speed(steps)

    def action_step(self, forward: bool) -> None:
        self._player.step(forward)

    def action_skip(self, direction: int) -> None:
        self._player.skip(direction * SKIP)

    def action_finding(self, forward: bool) -> None:
        self._player.to_finding(forward)

    def action_seek(self, fraction: float) -> None:
        self._player.seek(fraction)

    def action_end(self) -> None:
        self._player.to_end()

    def _draw_timeline(self, width: int, _: int) -> list[Line]:
        player, position = self._player, self._player.position
        part = position.part
        left: Line = [
            (f" {'▶ playing' if player.playing else '║ paused '} {f'{player.speed}×':>5}", "accent strong"),
            (f"  {moment(self.snapshot.time)} ", "strong"),
        ]
        played = f"{format_duration(position.clock - part.start):>4}/{format_duration(part.end - part.start)}"
        which = f" part {position.number}/{position.parts}" * (position.parts > 1)
        right: Line = [(f" {played}{which} ", "muted")]
        self._track = range(width_of(left), width - width_of(right))
        last = len(self._track) - 1
        if last < 1:
            return [left]
        here = round(last * _fraction(position, position.clock))
        track: Line = [("━", "accent")] * here + [("─", "faint")] * (last + 1 - here)
        for note in position.notes:
            track[round(last * _fraction(position, note.clock))] = _MARKS[note.kind]
        track[here] = "●", "accent strong"
        return [[*left, *track, *right]]


def _fraction(position: Position, clock: float) -> float:
    part = position.part
    return min(max((clock - part.start) / max(part.end - part.start, 1e-3), 0), 1)
