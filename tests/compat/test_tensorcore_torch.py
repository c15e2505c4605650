"""The PyTorch bridge. Importing it changes PyTorch for good, so it has a process of its own."""

import os
import subprocess
import sys
from pathlib import Path


def test_the_bridge():
    command = [sys.executable, "-m", "pytest", "-q", Path(__file__).with_name("bridge_checks.py")]
    result = subprocess.run(command, env=os.environ, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
