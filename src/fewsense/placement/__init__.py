"""Choosing sites: one greedy loop and one exchange loop, for every criterion."""
