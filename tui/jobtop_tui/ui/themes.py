"""jobtop's own theme, and the rules for the styles of drawn text, both made from the palette."""

from textual.theme import Theme

from jobtop_tui.drawing.palette import COLOURS, LOOKS, OWN_THEME, VARIABLES, Look

JOBTOP = Theme(OWN_THEME, **COLOURS, variables=VARIABLES)  # type: ignore[arg-type]


def _rule(selector: str, look: Look) -> str:
    values = (f"{name.replace('_', '-')}: {value};" for name, value in look._asdict().items() if value)
    return f"{selector} {{ {' '.join(values)} }}\n"


STYLE_RULES = "".join(
    _rule(f"Canvas > .style--{name}", themed) + _rule(f"Canvas:ansi > .style--{name}", plain)
    for name, (themed, plain) in LOOKS.items()
)
