"""The `tilewright` command of the build, or the wheel, that the package comes from."""

import subprocess
from pathlib import Path

import tilewright as tw

PACKAGE = Path(tw.__file__).parent
IN_WHEEL = PACKAGE / "bin/tilewright"
COMMAND = IN_WHEEL if IN_WHEEL.exists() else PACKAGE.parents[1] / "cli/tilewright"


def run(*arguments, status=0, stdin=b""):
    """Its stdout; or, if it is to fail, its stderr."""
    done = subprocess.run([COMMAND, *arguments], input=stdin, capture_output=True, timeout=60)
    assert done.returncode == status, done.stderr
    return (done.stderr if status else done.stdout).decode()
