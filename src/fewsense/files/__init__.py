"""Reading and writing: one module a format, and the model file."""
