"""Distributed tensor contraction on the host's MPI communicator.

Importing this package loads neither MPI nor the library; the library is loaded at its first use.
"""

from . import tensor_mpi
from ._einsum import einsum
from ._pairs import tensordot, transpose
from ._paths import get_cmake_dir, get_include, get_library_dir
from ._progress import Progress
from .axes import Dependent, Selected
from .blocks import Blocks
from .blocks_plan import BlocksPlan
from .census import Census
from .context import Context, ContextInfo, Shutdown
from .contraction import contract
from .errors import (
    AbandonedError,
    AdmissionError,
    ArgumentError,
    CancelledError,
    ConflictError,
    DeviceError,
    DisagreementError,
    Error,
    FatalError,
    ForkedError,
    InternalError,
    LimitError,
    MessageError,
    NonFiniteError,
    ProviderError,
    StateError,
    TimeoutError,
    TransportError,
    UnsupportedError,
)
from .identity import Descriptor, Domain, Identity, Token, ValueRef
from .operation import Operation
from .plan import Plan
from .records import Record, last_record
from .registry import Epochs, Registry
from .result import Result
from .session import Contribution, Packet, Report, Session
from .streams import Sink, Stream
from .tensor import Conjugate, Tensor, conj

__all__ = [
    "AbandonedError",
    "AdmissionError",
    "ArgumentError",
    "Blocks",
    "BlocksPlan",
    "CancelledError",
    "Census",
    "ConflictError",
    "Conjugate",
    "Context",
    "ContextInfo",
    "Contribution",
    "Dependent",
    "Descriptor",
    "DeviceError",
    "DisagreementError",
    "Domain",
    "Epochs",
    "Error",
    "FatalError",
    "ForkedError",
    "Identity",
    "InternalError",
    "LimitError",
    "MessageError",
    "NonFiniteError",
    "Operation",
    "Packet",
    "Plan",
    "Progress",
    "ProviderError",
    "Record",
    "Registry",
    "Report",
    "Result",
    "Selected",
    "Session",
    "Shutdown",
    "Sink",
    "StateError",
    "Stream",
    "Tensor",
    "TimeoutError",
    "Token",
    "TransportError",
    "UnsupportedError",
    "ValueRef",
    "conj",
    "contract",
    "einsum",
    "get_cmake_dir",
    "get_include",
    "get_library_dir",
    "last_record",
    "tensor_mpi",
    "tensordot",
    "transpose",
]
