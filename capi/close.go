package main

// #include "guest.h"
import "C"

import (
	"cmp"

	"vqtc/core/fault"
	"vqtc/core/group"
)

//export goContextClose
func goContextClose(h handle, out *C.vqtc_shutdown) C.vqtc_status {
	return guard(func() error { return closeContext(h, "", out) })
}

//export goContextAbandon
func goContextAbandon(h handle, reason *C.char, out *C.vqtc_shutdown) C.vqtc_status {
	return guard(func() error { return closeContext(h, cmp.Or(textAt(reason), "no reason was given"), out) })
}

// closeContext closes even if out is malformed, since the other ranks are waiting.
func closeContext(h handle, reason string, out *C.vqtc_shutdown) error {
	if h == 0 {
		return nil
	}
	acquired, err := contexts.acquire(h)
	if err != nil {
		return err
	}
	c, outcome := acquired.value, acquired.value.finalised
	if outcome == nil {
		if err := c.usable(); err != nil {
			acquired.release()
			return err
		}
		c.Leave(reason)
		outcome = new(c.finish())
	}
	contexts.remove(h)
	if out != nil {
		err = answerSized("outcome", out, func() (C.vqtc_shutdown, error) { return shutdownOf(outcome), nil })
	}
	if out == nil || err != nil {
		c.abortIfAsked(outcome)
	}
	return cmp.Or(c.closeError(outcome), err)
}

// finish waits for the other ranks, and gives back what the context holds of MPI's.
func (c *context) finish() group.Outcome {
	if c.transport == nil {
		return c.Close()
	}
	onMPI.forget(c)
	outcome := c.Close()
	if outcome.Clean {
		c.transport.Free()
	}
	return outcome
}

func (c *context) abortIfAsked(outcome *group.Outcome) {
	if outcome.AbortCode != 0 && c.library != nil {
		c.library.Abort(outcome.AbortCode)
	}
}

func (c *context) closeError(outcome *group.Outcome) error {
	switch {
	case outcome.Clean:
		return nil
	case outcome.TransportError != nil:
		return fault.New(fault.Transport, "closing the context: %s; end the job", fault.From(outcome.TransportError, fault.Transport).Text).On(c.rank)
	case len(outcome.Pending) > 0:
		return fault.New(fault.Timeout, "closing the context: no answer in time from rank %s; "+
			"end the job, and raise VQTC_SHUTDOWN_GRACE_SEC if that rank is only slow", fault.Ranges(outcome.Pending)).On(outcome.Pending[0])
	}
	return fault.New(fault.Timeout, "closing the context: not every rank reached the final barrier in time; "+
		"end the job, and raise VQTC_FINALIZE_GRACE_SEC if a rank is only slow").On(c.rank)
}

func shutdownOf(outcome *group.Outcome) C.vqtc_shutdown {
	shutdown := C.vqtc_shutdown{
		clean:            flag(outcome.Clean),
		abort_code:       C.int64_t(outcome.AbortCode),
		stops_sent:       C.int64_t(len(outcome.StopsSent)),
		acknowledged:     C.int64_t(len(outcome.Acknowledged)),
		pending:          C.int64_t(len(outcome.Pending)),
		malformed_acks:   C.int64_t(outcome.MalformedAcks),
		stale_acks:       C.int64_t(outcome.StaleAcks),
		misdirected_acks: C.int64_t(outcome.MisdirectedAcks),
		unsolicited_acks: C.int64_t(outcome.UnsolicitedAcks),
		elapsed:          C.double(outcome.Elapsed.Seconds()),
	}
	putText(shutdown.pending_ranks[:], fault.Ranges(outcome.Pending))
	if outcome.TransportError != nil {
		putText(shutdown.transport_error[:], outcome.TransportError.Error())
	}
	return shutdown
}
