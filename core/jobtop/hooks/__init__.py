"""The files that run inside a job so that jobtop can ask it to collect. None of them imports jobtop."""

from pathlib import Path

FOLDER = Path(__file__).parent
FILES = {"python": FOLDER / "python/jobtop_gc.py", "julia": FOLDER / "julia/jobtop_gc.jl"}
LATE = FOLDER / "late.py"
RUNNER = FOLDER / "runner.py"
