"""What gengm raises on purpose. Any other exception is a bug in gengm."""


class Refusal(ValueError):
    """The input is invalid, has no optimum or is past a limit. The message gives the way out."""
