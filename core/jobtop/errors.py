"""The two ways in which a request fails before it changes anything."""


class BadInputError(ValueError):
    """Something given to jobtop is wrong: no such process, a bad size, an unreadable file."""


class RefusedError(Exception):
    """An action was not taken: read-only mode, no permission, unsafe, or not confirmed."""


class AmbiguousJobError(BadInputError):
    """Several jobs have the name that a user gave."""
