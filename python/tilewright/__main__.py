"""The `tilewright` command: starts the program that the wheel carries."""

import os
import signal
import sys
from pathlib import Path

from tilewright._neighbours import compiler_folders


def main() -> None:
    program = Path(__file__).parent / "bin" / "tilewright"
    folders = [*map(str, compiler_folders()), os.environ.get("LD_LIBRARY_PATH", "")]
    if search_path := os.pathsep.join(filter(None, folders)):
        os.environ["LD_LIBRARY_PATH"] = search_path
    # Python ignores this signal, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(program, ["tilewright", *sys.argv[1:]])


if __name__ == "__main__":
    main()
