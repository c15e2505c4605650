"""The `tilewright` command: starts the program that the wheel carries, or the chat."""

import os
import signal
import subprocess
import sys
from pathlib import Path

from tilewright import _chat_command
from tilewright._neighbours import compiler_folders


def main() -> None:
    if sys.platform != "win32":
        # Python ignores this signal, and the program would inherit that.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    if sys.argv[1:2] == ["chat"]:
        sys.exit(_chat_command.main(sys.argv[2:]))
    program = Path(__file__).parent / "bin" / "tilewright"
    if sys.platform == "win32":
        # There, execv would return to the shell at once. Ctrl-C is the program's to handle.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        sys.exit(subprocess.call([program.with_suffix(".exe"), *sys.argv[1:]]))
    folders = [*map(str, compiler_folders()), os.environ.get("LD_LIBRARY_PATH", "")]
    if search_path := os.pathsep.join(filter(None, folders)):
        os.environ["LD_LIBRARY_PATH"] = search_path
    os.execv(program, ["tilewright", *sys.argv[1:]])


if __name__ == "__main__":
    main()
