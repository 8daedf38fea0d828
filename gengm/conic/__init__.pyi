from .formulation import Formulation, formulate, formulate_links, formulate_precision

__all__ = ["Formulation", "formulate", "formulate_links", "formulate_precision"]
