"""Checked programs, spelt for each target. An emitter returns {path: text} and writes nothing."""
