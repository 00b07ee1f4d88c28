"""How good an estimate is, and how good it will be on new data."""
