package core

import (
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"hash/crc32"
	"slices"
	"unsafe"

	"vqtc/core/device"
	"vqtc/core/engine"
	"vqtc/core/fault"
	"vqtc/core/kernel"
	"vqtc/core/plan"
	"vqtc/core/tensor"
	"vqtc/core/wire"
)

// checksummer adds the checksums of replicated arrays' values, which their strides do not affect, to a manifest.
type checksummer struct {
	mover  *kernel.Mover
	device *device.Device
	// poll, if not nil, is called after about every pollBytes. Its error ends the work.
	poll func() error
	err  error

	dtype    tensor.DType
	resident bool
	crc      uint32
	unpolled int
	buffer   []byte
}

func (c *Context) checksummer(poll func() error) checksummer {
	return checksummer{mover: &c.mover, device: c.device, poll: poll}
}

// pollBytes take some milliseconds.
const pollBytes = 32 << 20

func (s *checksummer) append(m wire.Manifest, name string, array *Array) wire.Manifest {
	resident, err := s.device.Locate(name, array)
	if s.dtype, s.crc, s.resident, s.err = array.DType, 0, resident, cmp.Or(s.err, err); s.err == nil && array.Data != nil && tensor.Volume(array.Shape) > 0 {
		s.add(array.Data, engine.CopySteps(&Array{DType: array.DType, Shape: array.Shape}, array))
	}
	return m.Text("the checksum of "+name+plan.ReplicaHint, hex.EncodeToString(binary.BigEndian.AppendUint32(make([]byte, 0, 4), s.crc)))
}

func (s *checksummer) update(bytes []byte) {
	for chunk := range slices.Chunk(bytes, pollBytes) {
		if s.err != nil {
			return
		}
		s.crc = crc32.Update(s.crc, crc32.IEEETable, chunk)
		if s.unpolled += len(chunk); s.unpolled >= pollBytes && s.poll != nil {
			if s.unpolled, s.err = 0, s.poll(); s.err != nil {
				s.err = fault.From(s.err, fault.Cancelled)
			}
		}
	}
}

// add takes in a tensor in row-major order, through a small buffer unless it lies that way.
func (s *checksummer) add(from unsafe.Pointer, steps []kernel.Step) {
	const bufferBytes = 256 << 10
	bytes := s.dtype.Bytes()
	for _, step := range steps {
		bytes *= step.Extent
	}
	switch {
	case !s.resident && !slices.ContainsFunc(steps, func(step kernel.Step) bool { return step.Extent > 1 && step.To != step.From }):
		s.update(unsafe.Slice((*byte)(from), bytes))
	case bytes <= bufferBytes:
		s.buffer = slices.Grow(s.buffer[:0], bytes)[:bytes]
		s.device.Move(s.mover, &kernel.Target{Data: unsafe.Pointer(&s.buffer[0]), DType: s.dtype, Alpha: 1}, 0, from, s.dtype, steps)
		s.err = cmp.Or(s.err, s.device.Finish())
		s.update(s.buffer)
	default:
		outer := slices.IndexFunc(steps, func(step kernel.Step) bool { return step.Extent > 1 })
		whole := steps[outer]
		for first, slab := 0, max(bufferBytes/whole.To, 1); first < whole.Extent && s.err == nil; first += slab {
			steps[outer].Extent = min(slab, whole.Extent-first)
			s.add(unsafe.Add(from, first*whole.From), steps)
		}
		steps[outer] = whole
	}
}
