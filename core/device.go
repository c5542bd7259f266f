package core

import (
	"cmp"
	"strconv"
	"strings"

	"vqtc/core/device"
	"vqtc/core/engine"
	"vqtc/core/fault"
	"vqtc/core/group"
)

// accelerator is a context's device, which is nil on the CPU.
type accelerator struct {
	device *device.Device
	// choice is nil on the CPU too.
	choice *device.Choice
	// producer is the host's stream that each call waits for.
	producer uintptr
}

// chooseDevice reads "cpu", "cuda" or "cuda:N".
func (a *accelerator) chooseDevice(o *Options) error {
	kind, number, numbered := strings.Cut(strings.ToLower(strings.TrimSpace(cmp.Or(o.Device, "cpu"))), ":")
	ordinal, err := strconv.ParseUint(strings.TrimSpace(number), 10, 16)
	switch {
	case kind == "cpu" && !numbered:
		return nil
	case kind != "cuda" || numbered && err != nil:
		return fault.New(fault.Unsupported, `device must be "cpu", "cuda", or one GPU as in "cuda:0", but is %q`, o.Device)
	case o.OpenDevice == nil:
		return fault.New(fault.Unsupported, `device "cuda" needs Options.OpenDevice, which is cuda.Open`)
	}
	if a.choice = (&device.Choice{Ordinal: -1}); numbered {
		a.choice.Ordinal = int(ordinal)
	}
	return nil
}

// openDevice is collective if any rank wants one. Those on a node spread over its devices.
func (c *Context) openDevice(cards []card) (err error) {
	wanted := false
	for rank, theirs := range cards {
		wanted = wanted || theirs.Device
		if c.choice != nil && theirs.Device && theirs.Node == cards[c.group.Rank()].Node {
			if c.choice.Neighbours++; rank < c.group.Rank() {
				c.choice.Place++
			}
		}
	}
	if !wanted {
		return nil
	}
	if c.choice != nil {
		err = func() (err error) {
			defer fault.Recover(&err)
			c.device, err = device.Open(c.options.OpenDevice, *c.choice, c.options.DeviceMemoryLimit)
			return err
		}()
	}
	if _, err = c.group.Admit("creation", group.Ballot{}, err); err != nil {
		c.device.Close()
	}
	return err
}

// Follow makes each later call wait for what a stream of the device has queued by then. It is local.
// Zero, the default, is the stream that waits for all blocking ones.
func (c *Context) Follow(stream uintptr) error {
	if c.device == nil {
		return fault.New(fault.State, `only a context with device "cuda" can follow a stream`)
	}
	c.producer = stream
	return nil
}

// reserveDevice allocates the device's census for a run whose arrays are bound. held is what the
// call has there already.
func (c *Context) reserveDevice(setup *engine.Setup, held int, report *Report) (err error) {
	if setup.Accelerator = c.device; c.device != nil {
		report.deviceCensus, err = c.device.Reserve([]device.Need{setup.Need()}, held)
		report.DeviceBytes = max(report.DeviceBytes, report.deviceCensus.Total())
	}
	return err
}
