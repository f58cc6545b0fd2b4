"""A reader passes over a field that it does not know, and defaults are not stored. So renaming a field, or
changing its default, would change what old recordings say and break nothing else.

Before a release, `python -m tests.core.recording.test_format` adds the new fields to the kept list.
"""

from pathlib import Path

from msgspec import NODEFAULT, inspect

from jobtop.recording.format import FORMAT, Note, Origin, to_json
from jobtop.sample.tick import Sample

KEPT = Path(__file__).parents[2] / "recordings" / f"format-{FORMAT}.fields"


def stored_fields():
    lines = set()

    def described(kind):
        if fields := getattr(kind, "fields", None):
            name, by_place = kind.cls.__name__, getattr(kind, "array_like", True)
            needed = [field.encode_name for field in fields if field.required]
            lines.add(f"{name} needs {needed if by_place else sorted(needed)}{' as an array' * by_place}")
            for field in fields:
                value = field.default if field.default_factory is NODEFAULT else field.default_factory()
                default = "" if field.required else f" = {to_json(value).decode()}"
                lines.add(f"{name}.{field.encode_name}: {described(field.type)}{default}")
            return name
        if isinstance(kind, inspect.UnionType):
            return " | ".join(sorted(map(described, kind.types)))
        if isinstance(kind, inspect.LiteralType):
            return " | ".join(sorted(map(repr, kind.values)))
        if isinstance(kind, inspect.CollectionType):
            return f"[{described(kind.item_type)}]"
        if isinstance(kind, inspect.DictType):
            return f"{{{described(kind.key_type)}: {described(kind.value_type)}}}"
        return type(kind).__name__.removesuffix("Type").lower()

    for struct in Sample, Note, Origin:
        described(inspect.type_info(struct))
    return lines


def lost_fields():
    return sorted(set(KEPT.read_text().splitlines()) - stored_fields())


def test_every_stored_field_keeps_its_name_type_and_default_and_new_ones_are_optional():
    assert lost_fields() == []


if __name__ == "__main__":
    KEPT.touch()
    assert not lost_fields(), "this takes a new FORMAT"
    KEPT.write_text("".join(f"{line}\n" for line in sorted(stored_fields())))
