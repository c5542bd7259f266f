"""One collective call: its callbacks, and the exceptions that must survive the trip through C.

Python runs signal handlers as a callback starts, before any `try` can take effect, and ctypes hands
what they raise to sys.unraisablehook. So for the length of a call on the main thread that hook is a
list's `append`, which no signal can interrupt, and the callbacks look in the list. Handlers stay as
the host installed them, so Ctrl-C also breaks into a slow provider at once.
"""

from __future__ import annotations

import sys
from ctypes import c_int32, c_void_p, sizeof
from threading import get_ident, main_thread
from typing import TYPE_CHECKING, Any

from . import _abi, _progress, errors
from ._library import describe, encode, last_error, library, memory
from .records import latest

if TYPE_CHECKING:
    from collections.abc import Callable

    from ._providers import Source


class Call:
    """The state behind the callbacks' user pointer."""

    def __init__(self, source: Source | None = None, max_rows: int = 0) -> None:
        self.source = source
        self.max_rows = max_rows
        self.entered = False
        self.cause: BaseException | None = None
        self.reported = False  # as a provider failure, which a cancellation must not hide
        self._unraisable: list[Any] = []
        self._host_hook = sys.__unraisablehook__

    def run(self, context: c_void_p, session: c_void_p, result: c_void_p) -> None:
        """Collective once `entered` is set. Raises the error that the ranks agreed on."""
        provide = _NO_CALLBACK if self.source is None else _PROVIDE
        provider = _abi.Provider(_PROVIDER_BYTES, provide, self, self.max_rows, POLL)
        self.invoke(library.vqtc_contract, context, session, provider, result)

    def polled(self, options: _abi.RunOptions) -> _abi.RunOptions:
        """A copy of some options, with which the library asks this call whether to go on.

        It points into the original, which must outlive it.
        """
        copy = _abi.RunOptions.from_buffer_copy(options)
        copy.poll, copy.user = POLL, self
        return copy

    def invoke(self, function: Callable[..., int], context: c_void_p, *arguments: Any) -> None:
        """Calls a collective function, whose callbacks have this object as their user pointer."""
        handles_signals = get_ident() == main_thread().ident
        self._host_hook = sys.unraisablehook
        try:
            if handles_signals:
                sys.unraisablehook = self._unraisable.append
            self.entered = True
            status = function(context, *arguments)
            latest.context = context
            error = last_error() if status else None
        finally:
            if handles_signals:
                sys.unraisablehook = self._host_hook
            # A traceback may keep this object for long; it should not keep the last batch too.
            self.source = None
        if self._unraisable:
            self.collect()
        if error is not None:
            raise outcome(error, self.cause)
        if self.cause is not None:
            raise self.cause  # It came too late to stop the other ranks.

    def fail(self, exception: BaseException) -> None:
        # A request to stop the program outranks an earlier error.
        if self.cause is None or not isinstance(exception, Exception):
            self.cause = exception

    def collect(self) -> None:
        """Keeps what escaped from a callback, and passes on what is the host's business."""
        while self._unraisable:
            event = self._unraisable.pop(0)
            traceback = event.exc_traceback
            if traceback is not None and traceback.tb_frame.f_code in CALLBACK_CODE:
                self.fail(event.exc_value)
            else:
                self._host_hook(event)


class Collective(Call):
    """A `with` block around a call. If it raises before `invoke`, the other ranks fail too."""

    def __init__(self, context: c_void_p) -> None:
        super().__init__()
        self._context = context

    def __enter__(self) -> Call:
        return self

    def __exit__(self, kind: object, exception: BaseException | None, traceback: object) -> None:
        if exception is not None and not self.entered:
            raise decline(self._context, exception)


def _provide(call: Call, address: int) -> None:
    request = _abi.Rows.from_address(address)
    request.provided = 0
    try:
        call.collect()
        if call.cause is None and call.source is not None:
            first, step = request.first, request.step
            call.source.serve(request, range(first, first + request.count * step, step))
            return
    except BaseException as exception:
        call.fail(exception)
    if call.cause is not None:
        message = encode(describe(call.cause)) + b"\0"
        memory(request.message, len(message))[:] = message
        call.reported = isinstance(call.cause, Exception)


def _poll(call: Call, cancel: int) -> None:
    call.collect()
    if call.cause is not None and not call.reported:
        c_int32.from_address(cancel).value = 1


_PROVIDE = _abi.Callback(_provide)
POLL = _abi.Callback(_poll)
_NO_CALLBACK = _abi.Callback()
CALLBACK_CODE = {_provide.__code__, _poll.__code__, _progress.deliver.__code__}
_PROVIDER_BYTES = sizeof(_abi.Provider)


def refusal(cause: BaseException) -> _abi.Error:
    """What the other ranks are told of an exception."""
    why = _abi.Error(errors.ProviderError.status, rank=-1, row=-1)
    if isinstance(cause, errors.Error) and not isinstance(cause, errors.FatalError):
        why.status, why.message = cause.status, encode(str(cause))
        if isinstance(cause, errors.AdmissionError):
            why.required_bytes, why.cap = cause.required_bytes, cause.cap
    else:
        why.message = encode(describe(cause))
        if not isinstance(cause, Exception):
            why.status = errors.CancelledError.status
    return why


def decline(context: c_void_p, cause: BaseException) -> BaseException:
    """Collective: fails the other ranks' call, and returns what this rank should raise."""
    library.vqtc_contract_decline(context, refusal(cause))
    return outcome(last_error(), cause)


def outcome(agreed: errors.Error, cause: BaseException | None) -> BaseException:
    """The agreed error with its local cause. KeyboardInterrupt and SystemExit stay as they are."""
    if cause is None:
        return agreed
    if not isinstance(cause, Exception):
        return cause
    agreed.__cause__ = cause
    return agreed
