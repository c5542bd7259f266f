"""The row API on its own."""

from .context import Context
from .contraction import contract
from .errors import AdmissionError, Error
from .operation import Operation
from .result import Result
from .session import Session

__all__ = ["AdmissionError", "Context", "Error", "Operation", "Result", "Session", "contract"]
