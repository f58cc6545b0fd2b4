"""The environment that jobtop was started with."""

import os


def own_environment() -> dict[str, str]:
    """The variables as jobtop was given them. Under the C locale, Python has since changed LC_CTYPE."""
    try:
        with open("/proc/self/environ", "rb") as file:
            entries = os.fsdecode(file.read()).split("\0")
    except OSError:  # a Python that has been given capabilities may not read its own
        return dict(os.environ)
    return {name: value for name, _, value in (entry.partition("=") for entry in entries) if name}
