"""Python and Julia with jobtop's hook: one byte down the pipe that the hook advertises."""

from jobtop.actions.gc.outcome import Target
from jobtop.actions.gc.subject import Answer, Asked, Subject
from jobtop.errors import RefusedError
from jobtop.sources.gc_advert import find_hook

_LATE = {
    "Python": "it has not finished; a long call holds a collection up until it returns",
    "Julia": "it has not finished; a loop with no safepoint holds a collection up until it ends",
}


def offer(subject: Subject) -> Target | None:
    found = find_hook(subject.pid, subject.credentials, subject.procfs.root)
    return subject.target("hook", f"jobtop's {found[1].runtime} hook") if found else None


def ask(subject: Subject, target: Target, cuda: bool) -> Asked:
    found = find_hook(subject.pid, subject.credentials, subject.procfs.root)
    if not found:
        raise RefusedError(f"{subject} no longer has a hook")
    hook, before = found
    try:
        with open(hook.open_trigger(before), "wb", buffering=0) as trigger:
            subject.check_alive()
            trigger.write(b"c" if cuda else b"g")  # a full pipe holds requests enough
    except (FileNotFoundError, BrokenPipeError):
        raise RefusedError(f"{subject} has closed its hook's pipe, so it cannot be asked") from None

    def poll() -> Answer | None:
        advert = hook.read()
        # One that had started before the request is not the answer to it.
        if advert and advert.finished > before.started:
            return Answer(advert.seconds, advert.cuda_freed)
        return None

    return Asked(poll, _LATE[before.runtime])
