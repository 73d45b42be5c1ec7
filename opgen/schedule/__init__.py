"""Typed graphs, lowered and arranged into loop nests. No target's spelling appears here."""
