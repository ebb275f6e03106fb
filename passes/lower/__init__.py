"""Operators written in terms of others. `lowerings` lists them all."""
