from .cross import Cross, read_cross

__all__ = ["Cross", "read_cross"]
