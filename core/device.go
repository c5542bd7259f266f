package core

import (
	"cmp"
	"strconv"
	"strings"
	"unsafe"

	"vqtc/core/budget"
	"vqtc/core/device"
	"vqtc/core/engine"
	"vqtc/core/fault"
	"vqtc/core/group"
	"vqtc/core/plan"
	"vqtc/core/tensor"
)

// accelerator is a context's device, which is nil on the CPU.
type accelerator struct {
	device *device.Device
	// choice is nil on the CPU too.
	choice *device.Choice
	// producer is the host's stream that each call waits for.
	producer uintptr
	// anyDevice says that some rank has one.
	anyDevice bool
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
	for rank, theirs := range cards {
		c.anyDevice = c.anyDevice || theirs.Device
		if c.choice != nil && theirs.Device && theirs.Node == cards[c.group.Rank()].Node {
			if c.choice.Neighbours++; rank < c.group.Rank() {
				c.choice.Place++
			}
		}
	}
	if !c.anyDevice {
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

// reserveDevice allocates the device's census for some runs in turn, whose arrays are bound. held is
// what the call has there already.
func (c *Context) reserveDevice(held int, report *Report, setups ...*engine.Setup) (err error) {
	if c.device == nil {
		return nil
	}
	needs := make([]device.Need, len(setups))
	for i, setup := range setups {
		setup.Accelerator = c.device
		needs[i] = setup.Need()
	}
	report.deviceCensus, err = c.device.Reserve(needs, held)
	report.DeviceBytes = report.deviceCensus.Total()
	return err
}

// residence is where an einsum's arrays are.
type residence struct {
	outOnDevice, anyOnDevice bool
	deviceHeld               int
}

// locate finds the arrays that are on the device, and admits what the call holds there.
func (k *call) locate() (err error) {
	if k.device == nil {
		return nil
	}
	k.outOnDevice, err = k.device.Locate("out", &k.out)
	k.anyOnDevice, k.deviceHeld = k.outOnDevice, k.given.DeviceHeldBytes
	for i := range k.operands {
		resident, misplaced := k.device.Locate(plan.OperandName(i), &k.operands[i])
		k.anyOnDevice, err = k.anyOnDevice || resident, cmp.Or(err, misplaced)
	}
	if k.outOnDevice && k.given.NewOutput {
		k.deviceHeld += tensor.Volume(k.out.Shape) * k.out.DType.Bytes()
	}
	return cmp.Or(err, k.device.Admit(k.deviceHeld))
}

// shelf has a call's intermediates: in their bundle or, if there is room beside arrays on the
// device, at the same offsets there.
type shelf struct {
	*budget.Bundle
	shift int
}

// shelve places a shelf, and returns what the call then holds on the device. A consumer reads its
// slabs on the host.
func (k *call) shelve(s *shelf) (held int) {
	if s.shift = 0; k.anyOnDevice && !k.plan.einsum.Options.StreamedOutput {
		arena := s.Arena()
		if room := k.device.Keep(len(arena), k.deviceHeld); room != nil {
			s.shift = int(uintptr(room) - uintptr(unsafe.Pointer(&arena[0])))
			return k.deviceHeld + len(arena)
		}
	}
	return k.deviceHeld
}

// array is a rank's part of a layout, row-major in a slot.
func (s shelf) array(slot int, l *Layout, rank, ranks int) Array {
	spread := l.Spread(ranks)
	if shape, holds := spread.Local(l.Shape, rank); holds && tensor.Volume(shape) > 0 {
		return Array{Data: unsafe.Add(unsafe.Pointer(&s.Buffer(slot, 0)[0]), s.shift), DType: l.DType, Shape: shape}
	}
	return Array{}
}

// unstage copies a result that was made elsewhere to out. Only a device can fail at that, so only
// ranks among which there is one agree on the outcome.
func (k *call) unstage(result Array) (err error) {
	if k.staged {
		k.store(k.out, result, k.target)
	}
	if k.anyDevice {
		k.group.Commit()
		_, err = k.group.Conclude(k.device.Finish())
	}
	return err
}
