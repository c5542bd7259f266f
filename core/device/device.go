package device

import (
	"cmp"
	"fmt"
	"unsafe"

	"vqtc/core/budget"
	"vqtc/core/fault"
	"vqtc/core/kernel"
	"vqtc/core/tensor"
)

// SpareBytes bounds the device memory that a context keeps from one call to the next, since
// allocating takes longer than most products do.
const SpareBytes = 1 << 30

// Device is a context's accelerator and its memory. It is not safe for concurrent use.
type Device struct {
	driver  Driver
	sharers int
	// Limit caps the device and pinned memory of each call. If zero, only what is free does.
	Limit int

	side, intermediates Span
	arenas              [Pinned + 1]Span
	census              budget.Census
	// failure is the first of the current run's.
	failure error
	pipeline
	mover
}

// Open checks the limit and opens a device.
func Open(open Opener, choice Choice, limit int) (*Device, error) {
	if limit < 0 {
		return nil, fault.New(fault.Argument, "device_memory_limit must be positive, but is %d", limit)
	}
	driver, sharers, err := open(choice)
	if err != nil {
		return nil, err
	}
	d := &Device{driver: driver, sharers: sharers, Limit: limit}
	d.pipeline.Device, d.mover.Device = d, d
	if err := d.allocate(Pinned, &d.side, sideBytes); err != nil {
		driver.Close()
		return nil, err
	}
	return d, nil
}

// Name says which device this is. Nil is the CPU.
func (d *Device) Name() string {
	if d == nil {
		return "cpu"
	}
	return d.driver.Name()
}

// Close frees all. Closing again, or closing nil, does nothing.
func (d *Device) Close() {
	if d == nil || d.side.Data == nil {
		return
	}
	d.free(OnDevice, &d.intermediates)
	d.free(OnDevice, &d.arenas[OnDevice])
	d.free(Pinned, &d.arenas[Pinned])
	d.free(Pinned, &d.side)
	d.driver.Close()
}

func (d *Device) allocate(kind Memory, s *Span, bytes int) error {
	d.free(kind, s)
	data, err := d.driver.Allocate(kind, bytes)
	if err == nil {
		*s = Span{data, bytes}
	}
	return err
}

func (d *Device) free(kind Memory, s *Span) {
	if s.Data != nil {
		d.driver.Free(kind, s.Data)
	}
	*s = Span{}
}

// Trim ends a call.
func (d *Device) Trim() {
	if d == nil {
		return
	}
	if d.arenas[OnDevice].Bytes > SpareBytes {
		d.free(OnDevice, &d.arenas[OnDevice])
	}
	if d.Limit > 0 || d.arenas[OnDevice].Bytes+d.intermediates.Bytes > SpareBytes {
		d.free(OnDevice, &d.intermediates)
	}
}

// Locate reports whether an array is on the device. Nil has nothing on it.
func (d *Device) Locate(name string, array *tensor.Array) (resident bool, err error) {
	if d == nil || array.Data == nil {
		return false, nil
	}
	if resident, err = d.driver.Holds(array.Data); err != nil {
		inner := fault.From(err, fault.Device)
		return false, fault.New(inner.Code, "%s: %s", name, inner.Text)
	}
	return resident, nil
}

// Holds is Locate for an address in an array that has passed it.
func (d *Device) Holds(address unsafe.Pointer) bool {
	resident, _ := d.Locate("", &tensor.Array{Data: address})
	return resident
}

// Follow makes the call wait for what a stream of the host's has queued.
func (d *Device) Follow(producer uintptr) {
	if d != nil {
		d.driver.Follow(producer)
	}
}

// Admit refuses a call that holds too much on the device to leave room for any run.
func (d *Device) Admit(held int) error {
	if d == nil || d.Limit == 0 || held+LeastBytes <= d.Limit {
		return nil
	}
	return refusal(held+LeastBytes, d.Limit, "its device_memory_limit is %d; raise that")
}

func refusal(required, limit int, why string) error {
	err := fault.New(fault.Admission, "needs at least %d bytes on its device, but %s", required, fmt.Sprintf(why, limit))
	err.RequiredBytes, err.Cap = required, limit
	return err
}

// share is this rank's part of the free memory. The host's own libraries need some too.
func (d *Device) share() (int, error) {
	available, err := d.driver.Available()
	return available / d.sharers / 8 * 7, err
}

// Keep gives room on the device for a call's intermediates, which counts as held from then on. It
// gives nil if they would take over half of what is left, and are better off in the host's memory.
func (d *Device) Keep(bytes, held int) unsafe.Pointer {
	if bytes == 0 || d.Limit > 0 && bytes > (d.Limit-held-LeastBytes)/2 {
		return nil
	}
	if d.intermediates.Bytes < bytes {
		if d.free(OnDevice, &d.intermediates); d.Limit > 0 {
			d.free(OnDevice, &d.arenas[OnDevice])
			d.free(Pinned, &d.arenas[Pinned])
		}
		if share, err := d.share(); err != nil || bytes > share/2 || d.allocate(OnDevice, &d.intermediates, bytes) != nil {
			return nil
		}
	}
	return d.intermediates.Data
}

// Reserve allocates the census of a call's runs. held is what the call already has on the device.
func (d *Device) Reserve(needs []Need, held int) (budget.Census, error) {
	limit, onDevice, pinned := cmp.Or(d.Limit, 1<<60), &d.arenas[OnDevice], &d.arenas[Pinned]
	d.census = census(needs, limit, held)
	if onDevice.Bytes+pinned.Bytes+sideBytes+held <= limit && d.fits(OnDevice) && d.fits(Pinned) {
		return d.census, nil
	}
	if d.free(OnDevice, onDevice); d.bytes(OnDevice)+pinned.Bytes+sideBytes+held > limit {
		d.free(Pinned, pinned)
	}
	switch share, err := d.share(); {
	case err != nil:
		return nil, err
	case share < LeastBytes:
		return nil, refusal(LeastBytes, share, "only %d are free for it; free some, or put fewer ranks on the device")
	case share < d.bytes(OnDevice):
		d.census = census(needs, share+held, held)
	}
	for _, kind := range [...]Memory{OnDevice, Pinned} {
		if !d.fits(kind) {
			if err := d.allocate(kind, &d.arenas[kind], d.bytes(kind)); err != nil {
				return nil, err
			}
		}
	}
	return d.census, nil
}

// bytes is what the census puts in an arena.
func (d *Device) bytes(kind Memory) int {
	if kind == Pinned {
		return d.census[itemStaging:itemScratch].Total()
	}
	return d.census[itemScratch:itemHeld].Total()
}

func (d *Device) fits(kind Memory) bool { return d.bytes(kind) <= d.arenas[kind].Bytes }

// Host is what a run lends the device.
type Host struct {
	// Team copies to and from the pinned slots.
	Team *kernel.Team
	// Pause is called while the device is awaited. Its error stops the product.
	Pause func() error
	// Advance is told of the flops that have been queued.
	Advance func(flops float64)
	// Checks asks Accumulate to look for sums that are not finite.
	Checks bool
}

// Start begins a run in the reserved memory.
func (d *Device) Start(host Host) { d.host = host }

// Finish ends a run, or some copies outside one, and gives the first failure.
func (d *Device) Finish() error {
	if d == nil {
		return nil
	}
	err := d.failure
	d.failure, d.host = nil, Host{}
	return err
}

// fail stops all work. What is queued may still touch the slots and the caller's arrays, so it ends first.
func (d *Device) fail(err error) {
	if err != nil && d.failure == nil {
		d.failure = err
		_ = d.driver.Settle() // the first failure is the one to report
	}
}

// done reports whether an event is, or whether there is no more reason to wait for it.
func (d *Device) done(e Event) bool {
	if d.failure != nil {
		return true
	}
	done, err := d.driver.Done(e)
	d.fail(err)
	return done || err != nil
}
