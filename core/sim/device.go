package sim

import (
	"errors"
	"fmt"
	"slices"
	"time"
	"unsafe"

	"vqtc/core/device"
	"vqtc/core/fault"
	"vqtc/core/ints"
)

// ErrDevice is what a Device says after Fail.
var ErrDevice = errors.New("injected device failure")

// deviceBit turns a host's address into one that no processor can touch.
const deviceBit = 1 << 56

// OnDevice gives the address at which a Device has some memory, and the host does not.
func OnDevice(data unsafe.Pointer) unsafe.Pointer { return unsafe.Add(data, deviceBit) }

// Device is a device.Driver on a rank's virtual clock. Queued work touches memory only as it ends,
// so a slot that is reused too early spoils the result.
type Device struct {
	rank *Rank
	// Bytes is the device's memory, if not zero.
	Bytes int
	// Held is what is allocated now, of both kinds, and Peak the most that has been.
	Held, Peak int
	// Ended counts each stream's transfers and launches.
	Ended [device.Streams]int
	// Gate, if set, holds a stream for as long as it says so. OnEnd is called after each transfer or launch.
	Gate  func(device.Stream) bool
	OnEnd func(device.Stream)

	allocations map[unsafe.Pointer][]uint64
	queues      [device.Streams][]*task
	running     [device.Streams]bool
	events      [device.Events]*task
	producer    *task
	failure     error
	polls       int
}

type task struct {
	after *task
	work  func()
	done  bool
}

// NewDevice gives a rank a device.
func NewDevice(r *Rank) *Device { return &Device{rank: r, allocations: map[unsafe.Pointer][]uint64{}} }

// Open is a device.Opener.
func (d *Device) Open(device.Choice) (device.Driver, int, error) { return d, 1, nil }

// Name implements device.Driver.
func (d *Device) Name() string { return "simulated" }

// Fail makes the device report a failure. What is queued still runs, as it may on other streams.
func (d *Device) Fail() { d.failure = fault.From(ErrDevice, fault.Device) }

// Produce queues work on the host's own stream, which ends after a time.
func (d *Device) Produce(delay time.Duration, work func()) {
	t := new(task)
	d.producer = t
	d.rank.world.After(delay, func() {
		work()
		t.done = true
		d.advance()
	})
}

// Idle reports whether nothing is queued.
func (d *Device) Idle() bool {
	return !slices.ContainsFunc(d.queues[:], func(queue []*task) bool {
		return slices.ContainsFunc(queue, func(t *task) bool { return t.work != nil })
	})
}

// Available implements device.Driver.
func (d *Device) Available() (int, error) {
	if d.Bytes == 0 {
		return 1 << 30, nil
	}
	return max(d.Bytes-d.Held, 0), nil
}

// Allocate implements device.Driver. The memory starts full of NaN.
func (d *Device) Allocate(kind device.Memory, bytes int) (unsafe.Pointer, error) {
	const margin = 64 // Go allows no pointer to the very end
	words := slices.Repeat([]uint64{1<<64 - 1}, bytes/8+margin)[:bytes/8]
	data := unsafe.Pointer(&words[0])
	if kind == device.OnDevice {
		data = OnDevice(data)
	}
	d.allocations[data], d.Held, d.Peak = words, d.Held+bytes, max(d.Peak, d.Held+bytes)
	return data, nil
}

// Free implements device.Driver.
func (d *Device) Free(_ device.Memory, data unsafe.Pointer) {
	if !d.Idle() {
		d.rank.breach("device memory is freed while work is queued")
	}
	d.Held -= 8 * len(d.allocations[data])
	delete(d.allocations, data)
}

// Holds implements device.Driver.
func (d *Device) Holds(address unsafe.Pointer) (bool, error) {
	return uintptr(address) >= deviceBit, nil
}

func (d *Device) allocated(address unsafe.Pointer, bytes int) bool {
	for start, words := range d.allocations {
		if offset := int(uintptr(address) - uintptr(start)); offset >= 0 && offset+bytes <= 8*len(words) {
			return true
		}
	}
	return false
}

// reach gives the host's address of memory on the device or pinned.
//
//go:nocheckptr
func (d *Device) reach(address unsafe.Pointer) unsafe.Pointer {
	if resident, _ := d.Holds(address); resident {
		return unsafe.Add(address, -deviceBit)
	} else if address != nil && !d.allocated(address, 8) {
		panic(fmt.Sprintf("the device cannot reach %p", address))
	}
	return address
}

// Transfer implements device.Driver.
func (d *Device) Transfer(s device.Stream, to, from unsafe.Pointer, bytes int) {
	if !d.allocated(to, bytes) || !d.allocated(from, bytes) {
		panic("a transfer passes the end of its memory")
	}
	to, from = d.reach(to), d.reach(from)
	d.queue(s, &task{work: func() { copy(unsafe.Slice((*byte)(to), bytes), unsafe.Slice((*byte)(from), bytes)) }})
}

// Launch implements device.Driver.
func (d *Device) Launch(s device.Stream, given *device.Work) {
	w := *given
	w.Loops, w.Target.Data, w.Corrections = slices.Clone(w.Loops), d.reach(w.Target.Data), d.reach(w.Corrections)
	for side := range w.Operands[:2-ints.Bit(w.Copies)] {
		o := &w.Operands[side]
		o.Data, o.K = d.reach(o.Data), slices.Clone(o.K)
	}
	d.queue(s, &task{work: func() { Multiply(w) }})
}

// Follow implements device.Driver.
func (d *Device) Follow(uintptr) {
	d.queue(device.Compute, &task{after: d.producer})
	d.queue(device.Side, &task{after: d.producer})
}

// Record implements device.Driver.
func (d *Device) Record(s device.Stream, e device.Event) {
	d.events[e] = new(task)
	d.queue(s, d.events[e])
}

// Wait implements device.Driver.
func (d *Device) Wait(s device.Stream, e device.Event) { d.queue(s, &task{after: d.events[e]}) }

func (d *Device) queue(s device.Stream, t *task) {
	d.queues[s], d.polls = append(d.queues[s], t), 0
	d.advance()
}

// advance starts whatever can start.
func (d *Device) advance() {
	for s := range device.Streams {
		if len(d.queues[s]) == 0 || d.running[s] {
			continue
		}
		t := d.queues[s][0]
		if t.after != nil && !t.after.done || t.work != nil && d.Gate != nil && d.Gate(s) {
			continue
		}
		d.running[s] = true
		d.rank.world.After(d.rank.world.delay(latency), func() {
			if t.work != nil {
				t.work()
				if d.Ended[s]++; d.OnEnd != nil {
					d.OnEnd(s)
				}
			}
			t.done, d.running[s], d.queues[s], d.polls = true, false, d.queues[s][1:], 0
			d.advance()
		})
	}
}

// pass lets some time go by: the more, the longer nothing has happened.
func (d *Device) pass() {
	d.polls++
	d.advance()
	d.rank.Sleep(d.rank.pace << min(d.polls/2, 14))
}

// Done implements device.Driver.
func (d *Device) Done(e device.Event) (bool, error) {
	if d.rank.Ended() {
		return false, ErrEnded
	} else if t := d.events[e]; t != nil && !t.done {
		d.pass()
		return false, d.failure
	}
	return true, d.failure
}

// Settle implements device.Driver.
func (d *Device) Settle() error {
	for !d.Idle() && !d.rank.Ended() {
		d.pass()
	}
	err := d.failure
	d.failure = nil
	return err
}

// Close implements device.Driver.
func (d *Device) Close() {
	if d.Held != 0 {
		d.rank.breach("%d bytes are still allocated when the device closes", d.Held)
	}
}
