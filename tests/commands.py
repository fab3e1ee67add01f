"""Runs the command line as users do."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
ROOFTRACE = [sys.executable, "-m", "rooftrace"]


def run(*command, **options):
    return subprocess.run(list(map(str, command)), capture_output=True, encoding="utf-8", errors="replace", **options)


def disk_of(size):
    """A `preexec_fn` under which no file can grow past this many bytes."""
    resource = pytest.importorskip("resource", reason="needs a limit on the size of files, which Windows lacks")
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def succeed(*command, **options):
    done = run(*command, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def rooftrace(*arguments, **options):
    return succeed(*ROOFTRACE, *arguments, **options)


def refusal(*arguments, **options):
    """The one line that a command fails with."""
    done = run(*ROOFTRACE, *arguments, **options)
    assert done.returncode == 1, done.stdout + done.stderr
    [line] = done.stderr.splitlines()
    assert line.startswith("Error: ")
    return line
