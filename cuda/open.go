package cuda

import (
	"bytes"
	"cmp"
	_ "embed"
	"fmt"
	"unsafe"

	"vqtc/core/device"
	"vqtc/core/fault"
	"vqtc/core/ints"
)

// The driver compiles these for the GPU, and keeps the result in its own cache.
var (
	//go:embed ptx/sm_80.ptx
	portableCode string
	//go:embed ptx/sm_90a.ptx
	hopperCode string
)

// Open is a device.Opener. It takes the kernels on the tensor cores if they give the CPU's bits, and
// else the plain ones if those do.
func Open(choice device.Choice) (_ device.Driver, sharers int, err error) {
	library, err := loadLibrary()
	if err != nil {
		return nil, 0, err
	}
	d := &driver{caller: caller{library: library}, ordinal: choice.Ordinal}
	var count int32
	status := d.status(cuInit, 0)
	if status == 0 {
		status = d.status(cuDeviceGetCount, uintptr(unsafe.Pointer(&count)))
	}
	switch sharers = choice.Neighbours; {
	case status != 0 || count == 0:
		return nil, 0, fault.New(fault.Unsupported, "the NVIDIA driver finds no GPU (%s); check nvidia-smi and CUDA_VISIBLE_DEVICES, "+useCPU, d.describe(status))
	case d.ordinal >= int(count):
		return nil, 0, fault.New(fault.Unsupported, "there is no device cuda:%d; this rank sees cuda:0 to cuda:%d", d.ordinal, count-1)
	case d.ordinal < 0:
		d.ordinal, sharers = choice.Place%int(count), ints.CeilDiv(choice.Neighbours, int(count))
	}
	defer func() {
		if err != nil {
			d.Close()
		}
	}()
	if err := d.start(); err != nil {
		return nil, 0, err
	}
	for _, d.arithmetic = range [...]arithmetic{tensorCores, plainFMA} {
		if same, err := d.givesKnownAnswers(); same || err != nil {
			return d, sharers, err
		}
	}
	return nil, 0, fault.New(fault.Unsupported, "%s does not give the CPU's bits, on its tensor cores or without them; report it, and use another GPU "+useCPU, d.model)
}

func (d *driver) attribute(which uintptr) int {
	var value int32
	d.note(d.call(cuDeviceGetAttribute, uintptr(unsafe.Pointer(&value)), which, d.handle))
	return int(value)
}

// start takes the GPU's primary context, which the host's other libraries use too.
func (d *driver) start() error {
	var handle int32
	var name [128]byte
	d.note(d.call(cuDeviceGet, uintptr(unsafe.Pointer(&handle)), uintptr(d.ordinal)))
	d.handle = uintptr(handle)
	d.note(d.call(cuDeviceGetName, uintptr(unsafe.Pointer(&name)), uintptr(len(name)-1), d.handle))
	d.model = fmt.Sprintf("cuda:%d (%s)", d.ordinal, name[:bytes.IndexByte(name[:], 0)])
	major, minor := d.attribute(deviceMajor), d.attribute(deviceMinor)
	if d.multiprocessors = d.attribute(deviceMultiprocessors); d.failure != nil {
		return d.failure
	}
	// Code for Hopper's own instructions runs on no later GPU.
	code, hopper := portableCode, major == 9
	if major < 8 {
		return fault.New(fault.Unsupported, "%s has compute capability %d.%d, but vqtc needs 8.0; use a newer GPU, "+useCPU, d.model, major, minor)
	} else if hopper {
		code = hopperCode
	}
	var context uintptr
	if err := d.call(cuDevicePrimaryCtxRetain, uintptr(unsafe.Pointer(&context)), d.handle); err != nil {
		return err
	}
	d.context = context
	if err := d.call(cuModuleLoadData, uintptr(unsafe.Pointer(&d.module)), uintptr(unsafe.Pointer(&append([]byte(code), 0)[0]))); err != nil {
		return err
	}
	for i := range d.streams {
		d.note(d.call(cuStreamCreate, uintptr(unsafe.Pointer(&d.streams[i])), streamNonBlocking))
	}
	return cmp.Or(d.failure, d.findKernels(hopper))
}

// Name implements device.Driver.
func (d *driver) Name() string { return d.model + ", " + d.arithmetic.String() }

// Close implements device.Driver. Nothing can be done about a failure here.
func (d *driver) Close() {
	if d.context == 0 {
		return
	}
	release := func(f function, handles ...uintptr) {
		for _, handle := range handles {
			if handle != 0 {
				d.status(f, handle)
			}
		}
	}
	release(cuEventDestroy, d.events[:]...)
	release(cuStreamDestroy, d.streams[:]...)
	release(cuModuleUnload, d.module)
	d.context = 0
	d.status(cuDevicePrimaryCtxRelease, d.handle)
}
