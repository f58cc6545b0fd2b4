"""Names of users. A lookup can go to a directory server, and so can take any time."""

import functools
import pwd

from jobtop.errors import BadInputError
from jobtop.sources.background import Background

WAIT_SECONDS = 0.1


@functools.cache
def user_name(uid: int) -> str:
    """May block. A user that the system cannot name goes by number."""
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)


def find_user(name_or_uid: str) -> str:
    """The name under which this user's processes are listed."""
    try:
        return user_name(pwd.getpwnam(name_or_uid).pw_uid)
    except (KeyError, ValueError):
        if name_or_uid.isascii() and name_or_uid.isdigit():
            return user_name(int(name_or_uid))
        raise BadInputError(f"no user is named {name_or_uid!r}") from None


class Users:
    """Names that never keep a tick waiting: a number stands in until the answer comes."""

    def __init__(self) -> None:
        self._names: dict[int, str] = {}
        self._lookups: Background[int, str] = Background()

    def name(self, uid: int) -> str:
        if uid not in self._names:
            self._names[uid] = str(uid)
            self._lookups.submit(uid, functools.partial(user_name, uid))
        return self._names[uid]

    def learned(self) -> dict[int, str]:
        """The names that have arrived since the last call."""
        names = self._lookups.results(WAIT_SECONDS)
        self._names |= names
        return names

    def close(self) -> None:
        self._lookups.close()
