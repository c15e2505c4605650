"""A record of the products that the bridge has served, or has left to PyTorch."""

import threading
from collections import Counter
from typing import Any

BACKEND = "portable_cpu"  # the interface's name for the CPU, where all its tensors are

_lock = threading.Lock()
_counts: Counter[str] = Counter()
_last: dict[str, tuple[int, str, str, str | None]] = {}
_sequence = 0
_has_served = False


def record(operation: str, phase: str, device: str, fallback_reason: str | None = None) -> None:
    global _sequence, _has_served
    with _lock:
        _sequence += 1
        _has_served = _has_served or fallback_reason is None
        _counts[operation] += 1
        _last[operation] = (_sequence, phase, device, fallback_reason)


def last_backend_name() -> str:
    """What served the bridge's last product; "none" before the first."""
    return BACKEND if _has_served else "none"


def execution_state() -> dict[str, Any]:
    """A snapshot of the counts, and of each operation's last record."""
    with _lock:
        records = {
            operation: {
                "sequence": sequence,
                "operation": operation,
                "phase": phase,
                "backend": BACKEND if reason is None else "pytorch",
                "input_devices": [device, device],
                "transport": "host",
                "zero_copy": True,
                "fallback_reason": reason,
            }
            for operation, (sequence, phase, device, reason) in _last.items()
        }
        newest = max(_last, key=_last.__getitem__, default=None)
        return {
            "schema_version": 1,
            "sequence": _sequence,
            "total_dispatches": _counts.total(),
            "counts": dict(_counts),
            "last": None if newest is None else records[newest],
            "last_by_operation": records,
        }


def reset_execution_state() -> None:
    global _sequence
    with _lock:
        _sequence = 0
        _counts.clear()
        _last.clear()
