"""Open MPI ranks that meet at barriers: `ranks.py FATE CUE`. The fate comes when the file CUE appears."""

import ctypes
import os
import signal
import sys
import time

from scenes import ready, rest


def main(fate, cue):
    mpi = ctypes.CDLL("libmpi.so.40", ctypes.RTLD_GLOBAL)
    world = ctypes.byref(ctypes.c_char.in_dll(mpi, "ompi_mpi_comm_world"))
    mpi.MPI_Init(None, None)
    mpi.MPI_Barrier(world)
    rank = int(os.environ["OMPI_COMM_WORLD_RANK"])
    if rank == 0:
        ready()
    while not os.path.exists(cue):
        time.sleep(0.1)
    if fate == "one-dies" and rank == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    if fate == "one-finishes":
        mpi.MPI_Finalize()
        return rest() if rank == 0 else None
    while True:
        mpi.MPI_Barrier(world)
        time.sleep(0.5)


if __name__ == "__main__":
    main(*sys.argv[1:])
