"""Seeded random cases of every op, each checked and then timed beside the best of its peers."""
