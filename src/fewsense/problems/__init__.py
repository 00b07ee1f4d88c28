"""The papers' test problems."""
