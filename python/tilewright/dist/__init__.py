"""Training across machines: collectives, DiLoCo and memory tiers.

Nothing is encrypted or authenticated: the link and the store must be trusted.
"""

from tilewright.dist._diloco import DiLoCo, Status
from tilewright.dist._group import Group
from tilewright.dist._tiers import Stored, Tiers, Usage

__all__ = ["DiLoCo", "Group", "Status", "Stored", "Tiers", "Usage"]
