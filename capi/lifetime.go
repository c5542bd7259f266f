package main

// #include "guest.h"
import "C"

import (
	"iter"
	"maps"
	"slices"
	"sync"

	"vqtc/core"
	"vqtc/core/fault"
	"vqtc/mpi"
)

// mpiContexts ties contexts to the lives of communicators and of MPI, through MPI attributes.
type mpiContexts struct {
	// The keys are made on MPI's main thread, which is the only one to read them.
	hooked   bool
	cacheKey mpi.Keyval

	// mutex is never held while MPI runs: any thread may free a communicator, which calls back.
	mutex   sync.Mutex
	library *mpi.Library
	live    []*context // in order of creation
	// cached spares each look-up a call to MPI. The attribute's deletion keeps it true.
	cached map[int32]*context
}

var onMPI = mpiContexts{cached: map[int32]*context{}}

// finalising is the value of the attribute on MPI_COMM_SELF. Other values are contexts.
const finalising handle = 0

func (m *mpiContexts) locked(body func()) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	body()
}

func (m *mpiContexts) hook(library *mpi.Library) error {
	if m.hooked {
		return nil
	}
	m.locked(func() { m.library = library })
	finalKey, err := library.NewKeyval(C.guest_attribute_deleted)
	if err == nil {
		m.cacheKey, err = library.NewKeyval(C.guest_attribute_deleted)
	}
	if err == nil {
		err = library.Self().SetAttribute(finalKey, uintptr(finalising))
	}
	m.hooked = err == nil
	return err
}

func (m *mpiContexts) uncache(c *context) {
	m.locked(func() { maps.DeleteFunc(m.cached, func(_ int32, other *context) bool { return other == c }) })
}

func (m *mpiContexts) forget(c *context) {
	m.uncache(c)
	m.locked(func() { m.live = slices.DeleteFunc(m.live, func(other *context) bool { return other == c }) })
}

// openOnMPI is collective.
func openOnMPI(integer int32, options core.Options) (c *context, comm mpi.Comm, err error) {
	c = &context{}
	if c.library, err = mpi.Bind(); err != nil {
		return nil, comm, err
	}
	if err = c.library.Check(); err != nil {
		return nil, comm, err
	}
	if comm, err = c.library.Comm(integer); err != nil {
		return nil, comm, err
	}
	if options.Invalid == nil {
		options.Invalid = onMPI.hook(c.library)
	}
	repairSignals()
	if c.transport, err = comm.Duplicate(options.Timeout, warn); err != nil {
		return nil, comm, err
	}
	if c.Context, err = core.NewContext(c.transport, options); err != nil {
		c.transport.Free()
		return nil, comm, err
	}
	c.rank, c.transport.Crowded = c.transport.Rank(), c.Crowded()
	c.register()
	onMPI.locked(func() { onMPI.live = append(onMPI.live, c) })
	return c, comm, nil
}

// cachedContext fails with invalid, if that is not nil: on every rank if this is the first use.
func cachedContext(integer int32, invalid error) (handle, error) {
	var c *context
	onMPI.locked(func() { c = onMPI.cached[integer] })
	if c != nil {
		if invalid != nil {
			return 0, invalid
		}
		return c.handle, c.usable()
	}
	options := readOptions(nil)
	options.Invalid = invalid
	c, comm, err := openOnMPI(integer, options)
	if err != nil {
		return 0, err
	}
	// This may replace the handle of a context that was closed by hand, whose deletion does nothing.
	if err := comm.SetAttribute(onMPI.cacheKey, uintptr(c.handle)); err != nil {
		_ = closeContext(c.handle, err.Error(), nil)
		return 0, err
	}
	onMPI.locked(func() { onMPI.cached[integer] = c })
	return c.handle, nil
}

//export goAttributeDeleted
func goAttributeDeleted(h handle) {
	err := recovering(func() error {
		if h == finalising {
			closeAll()
		} else if found, err := contexts.find(h); err == nil {
			onMPI.uncache(found.value)
			found.value.orphaned.Store(true)
			closeOrphan(h)
		}
		return nil
	})
	if err != nil {
		warn(err.Error())
	}
}

// closeOrphan leaves a busy context to the call that is using it.
func closeOrphan(h handle) {
	acquired, err := contexts.acquire(h)
	if err != nil {
		return
	}
	c := acquired.value
	if c.finalised != nil {
		acquired.release()
		return
	}
	contexts.remove(h)
	c.abortIfAsked(new(c.finish()))
}

// unacknowledged is the exit status of a job in which a rank cannot take part in a close.
const unacknowledged = 70

// closeAll runs at the start of MPI_Finalize. Every context is left before any is waited for, so
// a peer that is still working gets an error.
func closeAll() {
	var library *mpi.Library
	var live []*context
	onMPI.locked(func() { library, live = onMPI.library, slices.Clone(onMPI.live) })
	defer library.Retire()
	var closes []func() (struct{}, bool)
	for _, c := range live {
		acquired, err := contexts.acquire(c.handle)
		if err != nil {
			warn("MPI_Finalize was called during a vqtc call, which the other ranks cannot finish")
			library.Abort(unacknowledged)
			return
		}
		defer acquired.release()
		c.Leave("")
		resume, stop := iter.Pull(c.finishInSteps)
		defer stop()
		closes = append(closes, resume)
	}
	// Peers may close these contexts in any order, so the closes take turns.
	for len(closes) > 0 {
		closes = slices.DeleteFunc(closes, func(resume func() (struct{}, bool)) bool {
			_, waiting := resume()
			return !waiting
		})
	}
}

// finishInSteps yields whenever it waits. As a coroutine of a locked goroutine, it stays on the
// calling thread.
func (c *context) finishInSteps(yield func(struct{}) bool) {
	c.transport.OnIdle = func() {
		if !yield(struct{}{}) {
			panic(fault.New(fault.Internal, "a close was interrupted"))
		}
	}
	c.finalised = new(c.finish())
	c.abortIfAsked(c.finalised)
}
