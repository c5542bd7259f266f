// Package core is vqtc's Go API: contexts, sessions and their results.
package core

import (
	"cmp"
	"log"
	"os"
	"strconv"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2/simplelru"

	"vqtc/core/budget"
	"vqtc/core/device"
	"vqtc/core/fault"
	"vqtc/core/group"
	"vqtc/core/kernel"
	"vqtc/core/node"
	"vqtc/core/plan"
	"vqtc/core/record"
	"vqtc/core/wire"
)

// protocol changes whenever ranks with different builds could not work together.
const protocol = 3

// Options configure a context. They may differ between ranks, and zero selects each default.
type Options struct {
	// MemoryLimit caps each operation on this rank. By default only the node's memory does.
	MemoryLimit int
	Threads     int
	// Timeout makes a longer wait for another rank fatal.
	Timeout time.Duration
	Kernel  string
	// Device is "cpu", "cuda" or "cuda:N", and OpenDevice opens the latter two. DeviceMemoryLimit caps
	// each operation's device and pinned memory; by default only what is free does.
	Device            string
	DeviceMemoryLimit int
	OpenDevice        device.Opener
	// Invalid is a fault that the caller found in this rank's options. It fails every rank.
	Invalid error

	Getenv  func(name string) string
	Warn    func(lines string)
	Machine node.Machine
}

// Context is one rank's handle on a group of ranks. It is not safe for concurrent use.
type Context struct {
	options  Options
	group    *group.Group
	recorder *record.Recorder
	journal  *record.Journal
	kernels  *kernel.Set
	mover    kernel.Mover // too large to make for each copy
	ledger   budget.Ledger
	closed   bool
	// stranded is memory that the transport may still touch after a fatal error.
	stranded *budget.Bundle
	neighbourhood
	accelerator
	recent       []*call // the latest last
	contractions *lru.LRU[string, *admission]
	stages       *lru.LRU[*plan.Problem, *admission]
}

// NewContext is collective over the transport; with nil it is serial. If it fails with an error
// that is not fatal, the transport is idle again.
func NewContext(transport group.Transport, options Options) (*Context, error) {
	if options.Getenv == nil {
		options.Getenv = os.Getenv
	}
	if options.Warn == nil {
		options.Warn = func(lines string) { log.Print("vqtc: " + lines) }
	}
	options.Machine = cmp.Or(options.Machine, node.Local)
	c := &Context{options: options}
	c.group = group.New(transport, group.Settings{Timeout: max(options.Timeout, 0), Getenv: options.Getenv, Warn: options.Warn})
	c.recorder = c.group.Recorder()

	ballot := group.Ballot{Manifest: wire.Manifest{}.Text("call", "create").Int("protocol version", protocol)}
	_, err := c.group.Admit("creation", ballot, c.readOptions())
	if err == nil {
		err = c.meetNeighbours()
	}
	if err != nil {
		if c.group.Broken() != nil {
			c.group.Leave("")
		} else if outcome := c.group.Close(); !outcome.Clean {
			return nil, fault.New(fault.Timeout, "could not close the context after: %s; end the job", fault.From(err, fault.Internal).Cause()).On(c.group.Rank())
		}
		return nil, err
	}
	return c, nil
}

func (c *Context) readOptions() (err error) {
	o := &c.options
	switch {
	case o.Invalid != nil:
		return c.own(o.Invalid)
	case o.MemoryLimit < 0:
		return fault.New(fault.Argument, "memory_limit must be positive, but is %d", o.MemoryLimit)
	case o.Timeout < 0:
		return fault.New(fault.Argument, "timeout must be positive, but is %v", o.Timeout)
	}
	if o.Threads, err = chosenThreads(o.Threads, o.Getenv); err != nil {
		return err
	}
	if c.journal, err = record.NewJournal(o.Getenv, o.Warn); err != nil {
		return err
	}
	c.kernels, err = kernel.Named(cmp.Or(o.Kernel, o.Getenv("VQTC_KERNEL")))
	c.mover.Set = c.kernels
	return cmp.Or(err, c.chooseDevice(o))
}

func checkThreads(threads int) error {
	if threads < 1 || threads > kernel.MaxThreads {
		return fault.New(fault.Argument, "threads must be from 1 to %d, but is %d", kernel.MaxThreads, threads)
	}
	return nil
}

// chosenThreads is the thread count that the option or the environment sets, or else zero.
func chosenThreads(option int, getenv func(string) string) (int, error) {
	if option != 0 {
		return option, checkThreads(option)
	}
	if text := strings.TrimSpace(getenv("VQTC_NUM_THREADS")); text != "" {
		threads, err := strconv.Atoi(text)
		if err != nil || threads < 1 || threads > kernel.MaxThreads {
			return 0, fault.New(fault.Argument, "VQTC_NUM_THREADS must be a number from 1 to %d, but is %q", kernel.MaxThreads, text)
		}
		return threads, nil
	}
	// OpenMP's variable may list a count for each level, and is not ours to refuse.
	outermost, _, _ := strings.Cut(getenv("OMP_NUM_THREADS"), ",")
	threads, _ := strconv.Atoi(strings.TrimSpace(outermost))
	return min(max(threads, 0), kernel.MaxThreads), nil
}

// DefaultThreads is the number of threads that a serial context takes.
func DefaultThreads(getenv func(string) string) (int, error) {
	threads, err := chosenThreads(0, getenv)
	if threads == 0 && err == nil {
		threads = min(len(node.Local.Affinity()), kernel.MaxThreads)
	}
	return threads, err
}

// Info describes a context.
type Info struct {
	Rank, Ranks, Threads, MemoryLimit, HeldBytes int
	Kernel, Device                               string
	DeviceMemoryLimit                            int
	Affinity                                     []int
}

// Threads is the most threads that this rank uses by default.
func (c *Context) Threads() int { return c.options.Threads }

// Info is local.
func (c *Context) Info() Info {
	return Info{
		Rank: c.group.Rank(), Ranks: c.group.Size(), Threads: c.options.Threads, MemoryLimit: c.options.MemoryLimit,
		HeldBytes: c.ledger.Held(), Kernel: c.kernels.Name(), Affinity: c.options.Machine.Affinity(),
		Device: c.device.Name(), DeviceMemoryLimit: c.options.DeviceMemoryLimit,
	}
}

// Leave starts the close without waiting. A reason, if any, becomes the other ranks' error.
func (c *Context) Leave(reason string) {
	c.closed = true
	c.group.Leave(reason)
}

// Close is collective. It names ranks that do not answer through Warn, and leaves aborting to the
// caller.
func (c *Context) Close() group.Outcome {
	c.closed = true
	outcome := c.group.Close()
	c.journal.Close()
	c.device.Close()
	if !c.group.InFlight() {
		c.stranded.Release()
	}
	return outcome
}

func (c *Context) usable() error {
	if c.closed {
		return fault.New(fault.State, "the context is closed; make a new one")
	}
	return c.group.Broken()
}

// Decline takes part in a collective call that this rank cannot start, and fails it on every rank.
func (c *Context) Decline(why error) error {
	if err := c.usable(); err != nil {
		return err
	}
	_, err := c.group.Admit("admission", group.Ballot{}, c.own(why))
	return err
}

// own makes an error of the host's this rank's.
func (c *Context) own(why error) *fault.Error {
	own := *cmp.Or(fault.From(why, fault.Provider), fault.New(fault.Argument, "declined without a reason; pass the error that stopped this rank"))
	if own.Rank = c.group.Rank(); own.Code.Fatal() {
		own.Code = fault.Provider // it happened to another context
	}
	return &own
}
