"""Choose where a few sensors go, and rebuild the whole field from their readings."""
