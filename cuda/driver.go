package cuda

import (
	"cmp"
	"unsafe"

	"vqtc/core/device"
	"vqtc/core/fault"
)

// producerEvent comes after the device's own.
const producerEvent = device.Events

// driver is one GPU, with the streams and events of one context.
type driver struct {
	caller
	ordinal, multiprocessors int
	handle, module           uintptr
	model                    string
	streams                  [device.Streams]uintptr
	events                   [producerEvent + 1]uintptr // made at first use
	// failure is the first since the last Settle. Nothing is queued after it.
	failure error
	kernels
}

func (d *driver) note(err error) { d.failure = cmp.Or(d.failure, err) }

//go:uintptrescapes
func (d *driver) queue(f function, arguments ...uintptr) {
	if d.failure == nil {
		d.failure = d.call(f, arguments...)
	}
}

// Available implements device.Driver.
func (d *driver) Available() (int, error) {
	var free, total int
	err := d.call(cuMemGetInfo, uintptr(unsafe.Pointer(&free)), uintptr(unsafe.Pointer(&total)))
	return free, err
}

// Allocate implements device.Driver.
func (d *driver) Allocate(kind device.Memory, bytes int) (data unsafe.Pointer, err error) {
	err = d.call([...]function{cuMemAlloc, cuMemHostAlloc}[kind], uintptr(unsafe.Pointer(&data)), uintptr(bytes), 0)
	if refusal := fault.From(err, fault.Device); refusal != nil && refusal.Code == fault.Admission {
		refusal.RequiredBytes = bytes
	}
	return data, err
}

// Free implements device.Driver. It fails only if the GPU is lost, and the memory with it.
func (d *driver) Free(kind device.Memory, data unsafe.Pointer) {
	d.status([...]function{cuMemFree, cuMemFreeHost}[kind], uintptr(data))
}

// Holds implements device.Driver.
func (d *driver) Holds(address unsafe.Pointer) (bool, error) {
	q := &struct {
		attributes [3]int32
		answers    [3]int32
		into       [3]*int32
	}{attributes: [...]int32{pointerMemoryType, pointerIsManaged, pointerOrdinal}}
	for i := range q.into {
		q.into[i] = &q.answers[i]
	}
	err := d.call(cuPointerGetAttributes, uintptr(len(q.into)), uintptr(unsafe.Pointer(&q.attributes)), uintptr(unsafe.Pointer(&q.into)), uintptr(address))
	kind, managed, ordinal := q.answers[0], q.answers[1] != 0, int(q.answers[2])
	if err == nil && kind == memoryTypeDevice && !managed && ordinal != d.ordinal {
		err = fault.New(fault.Argument, `it is on cuda:%d, but the context is on cuda:%d; move it, or make the context with device "cuda:%[1]d"`, ordinal, d.ordinal)
	}
	return kind == memoryTypeDevice && err == nil, err
}

func (d *driver) event(e device.Event) uintptr {
	if d.events[e] == 0 {
		d.queue(cuEventCreate, uintptr(unsafe.Pointer(&d.events[e])), eventWithoutTiming)
	}
	return d.events[e]
}

// Follow implements device.Driver.
func (d *driver) Follow(producer uintptr) {
	d.queue(cuEventRecord, d.event(producerEvent), producer)
	d.Wait(device.Compute, producerEvent)
	d.Wait(device.Side, producerEvent)
}

// Transfer implements device.Driver.
func (d *driver) Transfer(s device.Stream, to, from unsafe.Pointer, bytes int) {
	d.queue(cuMemcpyAsync, uintptr(to), uintptr(from), uintptr(bytes), d.streams[s])
}

// Record implements device.Driver.
func (d *driver) Record(s device.Stream, e device.Event) {
	d.queue(cuEventRecord, d.event(e), d.streams[s])
}

// Wait implements device.Driver.
func (d *driver) Wait(s device.Stream, e device.Event) {
	if d.events[e] != 0 {
		d.queue(cuStreamWaitEvent, d.streams[s], d.events[e], 0)
	}
}

// Done implements device.Driver.
func (d *driver) Done(e device.Event) (bool, error) {
	if d.failure != nil || d.events[e] == 0 {
		return d.failure == nil, d.failure
	}
	status := d.status(cuEventQuery, d.events[e])
	if status != errorNotReady {
		d.failure = d.explain(cuEventQuery, status)
	}
	return status == 0, d.failure
}

// Settle implements device.Driver. After a fault in a kernel, the GPU does nothing more for this process.
func (d *driver) Settle() error {
	for _, stream := range d.streams {
		d.note(d.call(cuStreamSynchronize, stream))
	}
	err := d.failure
	d.failure = nil
	return err
}
