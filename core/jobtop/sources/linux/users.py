"""Names of users. A lookup can go to a directory server, and so can take any time."""

import functools
import pwd

from jobtop.background import Background, in_time, within
from jobtop.errors import BadInputError

WAIT_SECONDS = 0.1
TIMEOUT_SECONDS = 5

_names: dict[int, str] = {}  # the first answer stands, since processes are selected by comparing names


def user_name(uid: int) -> str:
    """A user's name, or the uid as text if the system cannot name it within a few seconds."""
    if uid not in _names:
        within(TIMEOUT_SECONDS, functools.partial(_look_up, uid))
    return _names.setdefault(uid, str(uid))


def _look_up(uid: int) -> str:
    try:
        return _names.setdefault(uid, pwd.getpwuid(uid).pw_name)
    except KeyError:
        return _names.setdefault(uid, str(uid))


def find_user(name_or_uid: str) -> str:
    """The name under which this user's processes are listed."""
    is_number = name_or_uid.isascii() and name_or_uid.isdigit()
    try:
        return user_name(in_time(TIMEOUT_SECONDS, lambda: pwd.getpwnam(name_or_uid)).pw_uid)
    except (KeyError, ValueError, TimeoutError) as error:
        if is_number:
            return user_name(int(name_or_uid))
        if isinstance(error, TimeoutError):
            raise BadInputError(f"the lookup of user {name_or_uid!r} got no answer; give the uid") from None
        raise BadInputError(f"no user is named {name_or_uid!r}") from None


class Users:
    """User names for the tick, which never waits: the uid stands in until the answer comes."""

    def __init__(self) -> None:
        self._lookups: Background[int, str] = Background()

    def name(self, uid: int) -> str:
        if name := _names.get(uid):
            return name
        self._lookups.submit(uid, functools.partial(_look_up, uid))
        return str(uid)

    def learned(self) -> dict[int, str]:
        """The names that have arrived since the last call."""
        return self._lookups.results(WAIT_SECONDS)

    def close(self) -> None:
        self._lookups.close()
