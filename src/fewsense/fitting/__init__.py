"""fit(): from the options that users give, and the defaults for the rest, to a model."""
