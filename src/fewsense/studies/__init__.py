"""The papers' experiments, each redrawn as figures and tables."""
