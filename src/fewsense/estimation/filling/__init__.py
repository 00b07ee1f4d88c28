"""Filling the gaps in example fields, with error bars."""
