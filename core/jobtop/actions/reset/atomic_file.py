"""Holds a file while it is changed. At every moment its name leads to the whole old file or the whole new."""

import contextlib
import errno
import fcntl
import os
import secrets
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack

from jobtop.errors import RefusedError
from jobtop.metadata import files

LOCK_WAIT = 5  # seconds; TAO holds its locks for one read or write
_NO_FLOCK = {errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP}  # as on Lustre mounted without it
_SAFELY = os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY  # NFS locks only what is open for writing


@contextlib.contextmanager
def transaction(path: str) -> Iterator[ExitStack]:
    """A block that puts its held files back as they were if anything fails."""
    try:
        with ExitStack() as stack:
            yield stack
    except (OSError, files.UnreadableError) as error:
        advice = "; run jobtop as a user who may write it and its folder" * isinstance(error, PermissionError)
        raise RefusedError(f"{path} was not changed: {files.cause(error)}{advice}") from None


def changed(path: str) -> RefusedError:
    return RefusedError(f"{path} has changed since it was checked, so it was left alone; look at it again")


def target_of(path: str) -> str:
    """The file to change in place of a link, which stays a link."""
    target = os.path.realpath(path)
    if not files.is_inside(target, os.path.dirname(path)):
        raise RefusedError(f"{path} is a link that leads out of its folder; name the file itself")
    return target


def pin_folder(stack: ExitStack, path: str) -> str:
    """A name for a file's folder that holds even if someone swaps that for a link."""
    folder = os.path.dirname(path)
    return stack.enter_context(files.pinned(folder, folder))


def take_lock(stack: ExitStack, path: str) -> None:
    """Take the owning tool's lock file. It is never deleted, or two processes could hold it."""
    name = os.path.join(pin_folder(stack, path), os.path.basename(path))
    try:
        descriptor = os.open(name, _SAFELY | os.O_CREAT | os.O_EXCL)
        os.fchmod(descriptor, 0o666)  # as the tool makes it, so that the tool's user can take it
    except FileExistsError:
        descriptor = os.open(name, _SAFELY)
    stack.callback(os.close, descriptor)
    deadline = time.monotonic() + LOCK_WAIT
    while not _flock(descriptor):
        if time.monotonic() > deadline:
            raise RefusedError(f"another process holds {path}, so nothing was changed")
        time.sleep(0.05)


def _flock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError as error:
        if error.errno not in _NO_FLOCK:
            raise
    return True


class HeldFile:
    def __init__(self, stack: ExitStack, path: str) -> None:
        self.path = target_of(path)
        self._stack = stack
        self._folder = pin_folder(stack, self.path)
        self._name = self._beside(self.path)
        self._descriptor = os.open(self._name, _SAFELY)
        stack.callback(os.close, self._descriptor)
        self._itself = f"/proc/self/fd/{self._descriptor}"
        self._stat = files.regular(self._itself)
        if not _flock(self._descriptor):
            raise RefusedError(f"a running process holds a lock on {path}, so it was left alone")
        self.data = self._read()
        self._replacement: os.stat_result | None = None

    def back_up(self, backup: str) -> None:
        os.rename(self.stage(self.data, self._stat.st_mtime_ns), self._beside(backup))
        self._on_failure(self._withdraw, backup)
        self._sync_folder()

    def stage(self, data: bytes, modified_ns: int | None = None) -> str:
        """Write a hidden file beside this one, with its owner, mode and access lists, and return the name."""
        name = self._temporary()
        with open(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as stream:
            descriptor = stream.fileno()
            try:
                os.fchown(descriptor, self._stat.st_uid, self._stat.st_gid)
            except PermissionError:
                uid, gid = self._stat.st_uid, self._stat.st_gid
                kept = f"group, gid {gid}" if uid == os.geteuid() else f"owner, uid {uid}"
                raise RefusedError(
                    f"{self.path} would lose its {kept}; run jobtop with that id, or as root"
                ) from None
            stream.write(data)
            stream.flush()
            shutil.copystat(self._itself, f"/proc/self/fd/{descriptor}")
            os.utime(descriptor, ns=(time.time_ns(), modified_ns or time.time_ns()))
            os.fsync(descriptor)
        return name

    def replace_with(self, staged: str) -> None:
        original = self._temporary()
        with contextlib.suppress(OSError):  # not every file system has hard links
            os.link(self._name, original, follow_symlinks=False)
        self._check(self._name)
        self._replacement = os.lstat(staged)
        os.rename(staged, self._name)
        self._on_failure(self._put_back, original)
        # A tool that takes no lock may have begun to write just before the rename. Then its version stays.
        if self._read() != self.data:
            raise changed(self.path)
        self._sync_folder()

    def move_to(self, backup: str) -> None:
        self._check(self._name)
        moved = os.path.join(pin_folder(self._stack, backup), os.path.basename(backup))
        os.rename(self._name, moved)
        self._on_failure(os.rename, moved, self._name)
        self._check(moved)
        self._sync_folder()

    def discard(self, path: str) -> None:
        with contextlib.suppress(OSError):  # a hidden file too many is no reason to fail
            os.unlink(self._beside(path))

    def _withdraw(self, backup: str) -> None:
        """Remove the backup, unless putting the file back has failed and it is the only copy left."""
        if self._replacement and os.path.samestat(os.lstat(self._name), self._replacement):
            raise RefusedError(
                f"{self.path} was reset and could not be put back; its original is in {backup}"
            )
        self.discard(backup)

    def _check(self, name: str) -> None:
        if not os.path.samestat(os.lstat(name), self._stat) or self._read() != self.data:
            raise changed(self.path)

    def _put_back(self, original: str) -> None:
        linked = os.path.lexists(original)
        os.rename(original if linked else self.stage(self._read(), self._stat.st_mtime_ns), self._name)

    def _read(self) -> bytes:
        size = min(os.fstat(self._descriptor).st_size, files.MAX_SIZE)
        return os.pread(self._descriptor, size + 1, 0)

    def _beside(self, path: str) -> str:
        return os.path.join(self._folder, os.path.basename(path))

    def _temporary(self) -> str:
        name = self._beside(f".{os.path.basename(self.path)}.jobtop-{secrets.token_hex(4)}.tmp")
        self._stack.callback(self.discard, name)
        return name

    def _on_failure(self, undo: Callable[..., object], *arguments: str) -> None:
        def leave(failure: type[BaseException] | None, *_: object) -> None:
            if failure:
                undo(*arguments)

        self._stack.push(leave)

    def _sync_folder(self) -> None:
        with contextlib.suppress(OSError):  # some network file systems refuse; the order of renames holds
            descriptor = os.open(self._folder, os.O_RDONLY)
            self._stack.callback(os.close, descriptor)
            os.fsync(descriptor)
