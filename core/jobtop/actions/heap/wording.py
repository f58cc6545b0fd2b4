"""Puts a growing name into words, with its remedy."""

import os

from jobtop.actions.heap.growth import Growing
from jobtop.actions.heap.lines import Place
from jobtop.actions.heap.outcome import Holder
from jobtop.masking import mask_text
from jobtop.text import printable
from jobtop.units import format_size

MAX_PLACES = 4
_NOUNS = {
    "Tensor": "tensors",
    "ndarray": "arrays",
    "DataFrame": "data frames",
    "str": "strings",
    "entry": "entries",
}
_NOUNS |= {name: f"{name}s" for name in ("list", "dict", "tuple", "set", "float", "int", "function")}


def safe(text: str) -> str:
    return printable(mask_text(text))


def per_second(rate: float) -> str:
    return f"{format_size(rate)}/s"


def rates(rate: float, gpu_rate: float) -> str:
    on_gpu = f"{per_second(gpu_rate)} on the GPU"
    if gpu_rate < 1:
        return per_second(rate)
    return on_gpu if rate < gpu_rate / 20 else f"{on_gpu} and {per_second(rate)} in RAM"


def title(each: Growing) -> str:
    """Its name, from the job's own class on if only a library's variable leads there."""
    owner, name = each.rows[-1].owner, each.name
    return owner[0] + "".join(name.path[owner[1] :]) if owner and name.library else str(name)


def holder(each: Growing, places: list[Place]) -> Holder:
    place, last = places[0] if len(places) == 1 else None, each.rows[-1].total
    return Holder(
        safe(title(each)),
        round(each.rate, 1),
        place and printable(place.file),
        place and place.line,
        round(last.size),
        round(each.gpu_rate, 1),
        round(last.gpu),
        safe(contents(each)),
    )


def sentence(found: Holder) -> str:
    speed = rates(found.growth or 0, found.gpu_growth or 0)
    return f"{found.name} grows {speed}: {found.contents}{probably(found)}"


def probably(found: Holder) -> str:
    return f"; probably {os.path.basename(found.file)}:{found.line}" if found.file else ""


def contents(each: Growing) -> str:
    first, last = each.rows[0], each.rows[-1]
    if last.endless:
        return f"an autograd graph of over {last.total.graph:,.0f} nodes"
    if not each.by_count:
        if each.graph:
            return f"an autograd graph of {first.total.graph:,.0f} to {last.total.graph:,.0f} nodes"
        before, after = (format_size(row.own.size + row.own.gpu) for row in (first, last))
        return f"its {last.kind or 'data'} went from {before} to {after}"
    noun = _NOUNS.get(last.kind) or f"{last.kind} objects".strip()
    text = f"{'' if last.counted else 'about '}{first.count:,.0f} to {last.count:,.0f} {noun}"
    if len(last.path) == 1 and each.name.kind == "local":
        text += f", one in each unfinished call of {each.name.scope}()"
    if last.view_of:
        text += f", each a view that keeps {format_size(last.view_of)}"
    elif each.graph:
        text += ", with their autograd graphs"
    return text


def evidence(each: Growing, places: list[Place]) -> list[str]:
    name, last = each.name, each.rows[-1]
    file = os.path.basename(name.file)
    where = {
        "local": f"{name.path[0]} is a variable of {name.scope}() in {file}",
        "global": f"{name.path[0]} is a global of {name.scope if file in ('', '__init__.py') else file}",
        "unnamed": "No variable was found to refer to them",
    }[name.kind]
    held = format_size(last.total.size) + (
        f", and {format_size(last.total.gpu)} on the GPU" if last.total.gpu else ""
    )
    unseen = each.graph or each.opaque
    lines = [f"{where}, and {name} holds {'at least' if unseen else 'about'} {held}."]
    if last.bound and last.count:
        most = format_size((last.total.size + last.total.gpu) * last.bound / last.count)
        lines.append(f"It stops at {last.bound:,.0f} items, which is about {most}.")
    if 1 < len(places) <= MAX_PLACES:
        lines.append(f"It may grow at any of {', '.join(map(str, places))}.")
    return lines


def remedy(each: Growing) -> str:
    last = each.rows[-1]
    if each.graph:
        return "Keep `.item()` or `.detach()` of the tensor, or compute it under `torch.no_grad()`."
    if last.view_of:
        return "Keep a copy of the part that you need (`.clone()` or `.copy()`), so that the rest is freed."
    if last.bound:
        return "Lower its `maxlen` or `maxsize` if that does not fit."
    if "hooks" in each.name.path[-1]:
        return "Register the hook once, or call `remove()` on its handle."
    if each.name.path[-1] == ".figs":
        return "Close each figure with `plt.close(figure)`."
    if each.name.kind == "unnamed":
        return (
            "Look for where they are handed to an extension or to a context variable, and never taken back."
        )
    if len(last.path) == 1 and each.by_count:
        return "Let these threads or tasks finish, or limit how many run at once."
    if last.kind.endswith(("Error", "Exception")):
        return "Keep the error's text: its traceback keeps the variables of every frame alive."
    return "Give it a bound, empty it as you go, or write what it keeps to a file."
