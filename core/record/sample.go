package record

import "time"

// sampleBytes is the packing for which one copy is timed. Copies within the arithmetic can be as
// short as a reading of the clock, so timing them all would slow the kernel.
const sampleBytes = 256 << 10

// sample estimates how much of the time charged to arithmetic was packing.
type sample struct {
	untimed int
	// weight is the bytes that the copy being timed stands for, over its own; zero if none is.
	weight  float64
	started time.Duration
	packing time.Duration
}

// StartPacking and StopPacking enclose a copy of that many bytes within the arithmetic.
func (r *Recorder) StartPacking(bytes int) {
	if r != nil {
		if r.untimed += bytes; r.untimed >= sampleBytes {
			r.startSample(bytes)
		}
	}
}

// StopPacking follows StartPacking.
func (r *Recorder) StopPacking() {
	if r != nil && r.weight != 0 {
		r.stopSample()
	}
}

func (r *Recorder) startSample(bytes int) {
	r.weight, r.untimed, r.started = float64(r.untimed)/float64(bytes), 0, r.now()
}

func (r *Recorder) stopSample() {
	// A thread that loses its core during a copy must not make all the others look as slow.
	const slowestNanosecondsPerByte = 4
	took := r.now() - r.started
	r.packing += took + min(time.Duration(float64(took)*(r.weight-1)), slowestNanosecondsPerByte*sampleBytes)
	r.weight = 0
}

func (r *Recorder) settleSamples() {
	moved := min(r.packing, r.Time[Arithmetic])
	r.Time[Arithmetic], r.Time[Packing] = r.Time[Arithmetic]-moved, r.Time[Packing]+moved
}
