"""The programs that only ask for work to be done elsewhere. Their memory says nothing of the job's."""

from collections.abc import Sequence

ENGINES = {"docker", "docker-compose", "podman", "podman-remote", "nerdctl", "kubectl"}
_STARTS = {"run", "exec", "start", "up", "attach", "build"}
_SUBMITTERS = {"sbatch", "qsub", "bsub", "ssh"}  # a job may use these for errands too


def is_client(name: str, command: Sequence[str], is_whole_job: bool) -> bool:
    if name in ENGINES:
        return not _STARTS.isdisjoint(command) or (is_whole_job and not command)
    return name == "srun" or (is_whole_job and name in _SUBMITTERS)
