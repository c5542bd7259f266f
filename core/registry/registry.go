// Package registry keeps a host's tensor definitions with their epochs and leases, so that no
// operation reads a value that is stale or being rewritten.
package registry

import (
	"sync"

	"vqtc/core/fault"
	"vqtc/core/tensor"
)

// Registry holds at most tensor.MaxTokens tokens and tensor.MaxTensors tensors, and forgets none.
// It is safe for concurrent use.
type Registry struct {
	mutex sync.Mutex
	contents
}

// contents is a plain value: a change is made on a copy, which is kept only if all of it succeeds.
type contents struct {
	catalog tensor.Catalog
	records [tensor.MaxTensors]record
}

type record struct {
	epochs
	readers int
	writing bool
}

type epochs struct{ value, placement uint64 }

// New returns an empty registry.
func New() *Registry { return new(Registry) }

// Add registers a tensor at those epochs. Adding it again, unchanged and at its current epochs,
// does nothing.
func (r *Registry) Add(d tensor.Descriptor, valueEpoch, placementEpoch uint64) error {
	owned, given := d.Clone(), epochs{valueEpoch, placementEpoch}
	return r.change(func(next *contents) error {
		index, err := next.add(&owned, given)
		if err != nil {
			return err
		}
		return next.records[index].checkCurrent(owned.Tensor, given)
	})
}

// Epochs returns a tensor's current epochs.
func (r *Registry) Epochs(t tensor.Token) (value, placement uint64, err error) {
	err = r.visit(t, func(known *record) error {
		value, placement = known.value, known.placement
		return nil
	})
	return value, placement, err
}

// BeginWrite is the quiescent fence: it takes the write lease, which excludes every other lease.
func (r *Registry) BeginWrite(t tensor.Token) error {
	return r.visit(t, func(known *record) error {
		if known.writing {
			return errWriting(t)
		}
		if known.readers > 0 {
			return fault.New(fault.Conflict,
				"tensor %v is under a read lease; finish or destroy the sessions that read it before writing", t)
		}
		known.writing = true
		return nil
	})
}

// EndWrite installs epochs, neither of which may go back, and returns the write lease. After an
// error the lease is still held.
func (r *Registry) EndWrite(t tensor.Token, value, placement uint64) error {
	return r.visit(t, func(known *record) error {
		if !known.writing {
			return fault.New(fault.State, "tensor %v has no write lease to return; begin the write first", t)
		}
		if err := tensor.CheckEpochs(value, placement); err != nil {
			return err
		}
		given := epochs{value, placement}
		if err := known.checkNotStale(t, given); err != nil {
			return err
		}
		known.epochs, known.writing = given, false
		return nil
	})
}

func (r *Registry) change(apply func(next *contents) error) error {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	next := r.contents
	if err := apply(&next); err != nil {
		return err
	}
	r.contents = next
	return nil
}

func (r *Registry) visit(t tensor.Token, use func(known *record) error) error {
	if err := t.Check(tensor.KindTensor); err != nil {
		return err
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	index, known := r.catalog.Find(t)
	if !known {
		return fault.New(fault.Argument, "tensor %v is not in the registry; add it first", t)
	}
	if registered := r.catalog.Token(index); registered != t {
		return fault.New(fault.Conflict, "tensor %v is registered at structure revision %d", t, registered.Revision)
	}
	return use(&r.records[index])
}

// add gives a new tensor those epochs, and leaves a known one's alone.
func (c *contents) add(d *tensor.Descriptor, initial epochs) (index int, err error) {
	if err := tensor.CheckEpochs(initial.value, initial.placement); err != nil {
		return 0, err
	}
	index, err = c.catalog.Add(d)
	if err == nil && c.records[index].epochs == (epochs{}) {
		c.records[index].epochs = initial
	}
	return index, err
}

func (e epochs) checkNotStale(t tensor.Token, given epochs) error {
	if given.value < e.value || given.placement < e.placement {
		return e.conflict("stale epoch", t, given, "epochs never go back")
	}
	return nil
}

func (e epochs) checkCurrent(t tensor.Token, given epochs) error {
	if err := e.checkNotStale(t, given); err != nil || given == e {
		return err
	}
	return e.conflict("undeclared epoch", t, given, "new epochs are installed by ending a write")
}

func (e epochs) conflict(what string, t tensor.Token, given epochs, advice string) error {
	return fault.New(fault.Conflict, "%s: tensor %v is at value epoch %d and placement epoch %d, not %d and %d; %s",
		what, t, e.value, e.placement, given.value, given.placement, advice)
}

func errWriting(t tensor.Token) error {
	return fault.New(fault.Conflict, "tensor %v is under a write lease; end that write first", t)
}
