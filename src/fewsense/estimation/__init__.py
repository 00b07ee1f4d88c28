"""From readings to fields."""
