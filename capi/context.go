package main

// #include "guest.h"
import "C"

import (
	"cmp"
	"math"
	"sync/atomic"
	"time"

	"vqtc/core"
	"vqtc/core/fault"
	"vqtc/core/group"
	"vqtc/core/node"
	"vqtc/cuda"
	"vqtc/mpi"
)

type context struct {
	*core.Context
	handle handle
	rank   int
	// Both are nil in a serial context.
	library   *mpi.Library
	transport *mpi.Transport
	// finalised is how the close went, if MPI_Finalize made it.
	finalised *group.Outcome
	// orphaned is set once the communicator that it is cached on has been freed.
	orphaned atomic.Bool
}

var contexts = newTable[*context]("context")

func (c *context) register() handle {
	allowThreads(c.Threads())
	c.handle = contexts.add(c)
	return c.handle
}

// usable reports whether this thread may make a collective call now.
func (c *context) usable() error {
	if c.library == nil {
		return nil
	}
	if err := c.library.Check(); err != nil {
		return fault.From(err, fault.State).On(c.rank)
	}
	return nil
}

func useContext(h handle, body func(*context) error) error {
	acquired, err := contexts.acquire(h)
	if err != nil {
		return err
	}
	c := acquired.value
	defer func() {
		acquired.release()
		if c.orphaned.Load() {
			closeOrphan(h)
		}
	}()
	if c.finalised != nil {
		return fault.New(fault.State, "this context was closed when MPI was finalised; use it before MPI_Finalize").On(c.rank)
	}
	return body(c)
}

func onContext(h handle, body func(*context) error) C.vqtc_status {
	return guard(func() error { return useContext(h, body) })
}

func collectively(h handle, body func(*context) error) C.vqtc_status {
	return onContext(h, func(c *context) error {
		if err := c.usable(); err != nil {
			return err
		}
		return body(c)
	})
}

// longestTimeout keeps multiples of a timeout within a Duration.
const longestTimeout = 10 * 365 * 24 * time.Hour

// readOptions leaves its error in Invalid, so that it reaches every rank.
func readOptions(from *C.vqtc_context_options) core.Options {
	options := core.Options{Getenv: getenv, Warn: warn, OpenDevice: cuda.Open}
	if from == nil {
		return options
	}
	var given C.vqtc_context_options
	if options.Invalid = readSized("options", from, &given); options.Invalid != nil {
		return options
	}
	if seconds := float64(given.timeout); seconds >= 0 {
		options.Timeout = time.Duration(math.Ceil(min(seconds, longestTimeout.Seconds()) * float64(time.Second)))
	} else {
		options.Invalid = fault.New(fault.Argument, "the timeout is %v; give seconds, or 0 for none", seconds)
	}
	options.MemoryLimit = int(given.memory_limit)
	options.Threads = int(given.threads)
	options.Kernel, options.Device, options.DeviceMemoryLimit = textAt(given.kernel), textAt(given.device), int(given.device_memory_limit)
	if given.refusal != nil {
		options.Invalid = readError(given.refusal)
	}
	return options
}

//export goContextCreateSerial
func goContextCreateSerial(options *C.vqtc_context_options, out *handle) C.vqtc_status {
	return guard(func() error {
		return create("context", out, func() (handle, error) {
			created, err := core.NewContext(nil, readOptions(options))
			if err != nil {
				return 0, err
			}
			return (&context{Context: created}).register(), nil
		})
	})
}

//export goContextCreate
func goContextCreate(comm C.int32_t, given *C.vqtc_context_options, out *handle) C.vqtc_status {
	return guard(func() error {
		options := readOptions(given)
		options.Invalid = cmp.Or(clearHandle("context", out), options.Invalid)
		c, _, err := openOnMPI(int32(comm), options)
		if err == nil {
			*out = c.handle
		}
		return err
	})
}

//export goContextCached
func goContextCached(comm C.int32_t, out *handle) C.vqtc_status {
	return guard(func() error {
		h, err := cachedContext(int32(comm), clearHandle("context", out))
		if err == nil {
			*out = h
		}
		return err
	})
}

//export goContextDescribe
func goContextDescribe(h handle, out *C.vqtc_context_info) C.vqtc_status {
	return onContext(h, func(c *context) error { return answerSized("info", out, c.describe) })
}

func (c *context) describe() (C.vqtc_context_info, error) {
	info := c.Info()
	described := C.vqtc_context_info{
		rank: C.int64_t(info.Rank), ranks: C.int64_t(info.Ranks), threads: C.int64_t(info.Threads),
		memory_limit: C.int64_t(info.MemoryLimit), held_bytes: C.int64_t(info.HeldBytes), device_memory_limit: C.int64_t(info.DeviceMemoryLimit),
	}
	putText(described.kernel[:], info.Kernel)
	putText(described.device[:], info.Device)
	putText(described.affinity[:], fault.Ranges(info.Affinity))
	if c.library != nil {
		putText(described.mpi[:], c.library.Version)
	}
	return described, nil
}

//export goContextFollow
func goContextFollow(h handle, stream C.uintptr_t) C.vqtc_status {
	return guard(func() error {
		return useContext(h, func(c *context) error { return c.Follow(uintptr(stream)) })
	})
}

//export goParseBytes
func goParseBytes(text *C.char, out *C.int64_t) C.vqtc_status {
	return guard(func() error {
		return answer("bytes", out, func() (C.int64_t, error) {
			size, err := node.ParseBytes(C.GoString(text))
			return C.int64_t(size), err
		})
	})
}
