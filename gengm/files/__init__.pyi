from .cross import Cross, read_cross
from .model import SavedModel, load_model, save_model
from .report import write_report

__all__ = ["Cross", "SavedModel", "load_model", "read_cross", "save_model", "write_report"]
