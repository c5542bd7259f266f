package kernel

import (
	"cmp"
	"slices"
	"unsafe"

	"vqtc/core/ints"
	"vqtc/core/tensor"
)

// MaxSteps is the most axes of a copy: two for each label of a piece of a block-cyclic tensor.
const MaxSteps = 4 * tensor.MaxArrayAxes

// Step is one axis of a copy, with its byte strides.
type Step struct{ Extent, To, From int }

// Mover copies and adds on one thread.
type Mover struct {
	Set *Set
	// Streams asks for copies that bypass the caches, wherever they write whole lines.
	Streams bool

	steps            [MaxSteps]Step
	writing, reading band
	runs             runs
	squares          squares
	fromRows, toRows [maxLanes]int // of a square
	addition         addition
	// staged has a few rows of the destination, from where they can be streamed however they are aligned.
	staged [maxLanes * stagedPitch]byte
}

// drainStreams orders the thread's streaming stores before all its later ones.
func drainStreams()

// Drain must follow copies that stream, before another thread or rank reads what they wrote.
func (*Mover) Drain() { drainStreams() }

// simplify orders the steps for writing and merges those that follow each other in both tensors.
// It returns at least one step, or none for an empty copy.
func (m *Mover) simplify(steps []Step) []Step {
	kept := append(m.steps[:0], Step{Extent: 1})
	for _, s := range steps {
		if s.Extent == 0 {
			return nil
		} else if s.Extent > 1 {
			kept = append(kept, s)
		}
	}
	slices.SortFunc(kept[1:], func(a, b Step) int { return cmp.Compare(ints.Abs(b.To), ints.Abs(a.To)) })
	merged := kept[:1]
	for _, s := range kept[1:] {
		if last := &merged[len(merged)-1]; last.To == s.Extent*s.To && last.From == s.Extent*s.From {
			*last = Step{last.Extent * s.Extent, s.To, s.From}
		} else {
			merged = append(merged, s)
		}
	}
	return merged[min(1, len(merged)-1):]
}

// band is several steps of a copy, taken as one. Its tables have the offsets of the first positions,
// which repeat from one period to the next.
type band struct {
	count, period int
	shift         Step // by a period
	to, from      [bandLength]int
}

const bandLength, planesAtOnce = 128, 16

// extend takes a step as the band's outermost, unless that has no room or its tables already repeat.
func (b *band) extend(s Step, most int) bool {
	times := min(s.Extent, most/b.period)
	if b.count > b.period || times < 2 {
		return false
	}
	for whole := times; times < s.Extent && 2*whole > times; whole-- {
		if whole*b.period%maxLanes == 0 { // a period of whole squares
			times = whole
			break
		}
	}
	for i := b.period; i < times*b.period; i++ {
		b.to[i], b.from[i] = b.to[i-b.period]+s.To, b.from[i-b.period]+s.From
	}
	b.count, b.period, b.shift = s.Extent*b.period, times*b.period, Step{To: times * s.To, From: times * s.From}
	return true
}

type entry int

const (
	cached entry = iota
	streamed
	scaled // by the factors in the mover's runs
)

// route is how a copy moves its units, which are elements or runs that both tensors have contiguous.
// A plane is the positions of two bands: one that follows the destination and one that follows the
// source.
type route struct {
	*Mover
	unit, parts int // bytes, and values to an element
	// dense says that the writing band is contiguous in the destination, and turns that the reading
	// band is so in the source, and that both are long enough for squares.
	dense, turns bool
	// entry is how values enter the destination.
	entry entry
	// ahead leads from a plane to the next.
	ahead Step
	// planes is a step that the kernel for squares follows, where a plane's rows are too short for it.
	planes Step
}

// Copy copies the bits of a tensor between any strides. The two must not overlap, unless they are one.
func (m *Mover) Copy(to, from unsafe.Pointer, dtype tensor.DType, steps []Step) {
	if steps = m.simplify(steps); steps == nil || to == from && !slices.ContainsFunc(steps, func(s Step) bool { return s.To != s.From }) {
		return
	}
	m.move(to, from, dtype, steps, entry(ints.Bit(m.Streams)))
}

// copyRange copies a range of some flattened axes, and all of some other steps, as a few boxes. In
// the destination the indices of the range are a pitch apart.
func (m *Mover) copyRange(to, from unsafe.Pointer, dtype tensor.DType, steps []Step, axes tensor.Axes, r tensor.Span, pitch int) {
	for first := r.First; first < r.End; {
		box, count := steps, 1
		for _, axis := range slices.Backward(axes) {
			extent := min(axis.Extent-first/count%axis.Extent, (r.End-first)/count)
			if box, count = append(box, Step{max(extent, 1), count * pitch, axis.Stride}), count*max(extent, 1); extent < axis.Extent {
				break
			}
		}
		if len(axes) == 0 {
			count = r.Len()
			box = append(box, Step{count, pitch, 0})
		}
		m.Copy(unsafe.Add(to, (first-r.First)*pitch), unsafe.Add(from, axes.Offset(first)), dtype, box)
		first += count
	}
}

// move takes simplified steps. To be scaled, the last must be contiguous in the destination.
func (m *Mover) move(to, from unsafe.Pointer, dtype tensor.DType, steps []Step, e entry) {
	r := route{Mover: m, unit: dtype.Bytes(), parts: dtype.Lanes(), entry: e, planes: Step{Extent: 1}}
	misalignment := int(uintptr(to))
	if inner := steps[len(steps)-1]; inner.To == r.unit && inner.From == r.unit && inner.Extent*r.parts >= shortestRun-1 {
		r.unit, steps = inner.Extent*r.unit, steps[:len(steps)-1]
	}
	steps = r.takeBands(slices.DeleteFunc(steps, func(s Step) bool { return s.Extent == 1 }))
	for _, s := range steps {
		misalignment |= s.To
	}
	for _, offset := range m.reading.to[:m.reading.period] {
		misalignment |= offset
	}
	misalignment |= m.writing.count*r.unit | m.writing.period*r.unit | m.reading.shift.To
	m.squares.streams = e == streamed && misalignment%lineBytes == 0
	switch {
	case m.reading.count > m.reading.period:
		r.ahead = m.reading.shift
	case m.writing.count > m.writing.period:
		r.ahead = m.writing.shift
	case len(steps) > 0:
		r.ahead = steps[len(steps)-1]
	}
	squares, staged := m.writing.count*r.parts/m.Set.lanes, e == scaled || e == streamed && m.writing.count*r.unit >= shortestStream
	if r.turns && !staged && squares < 4 && len(steps) > 0 && steps[len(steps)-1].Extent > squares {
		r.planes = steps[len(steps)-1]
		r.ahead = Step{To: 4 * r.planes.To, From: 4 * r.planes.From}
	}
	r.overPlanes(to, from, steps)
}

// takeBands fills the bands, the shorter one first, and returns the steps that are left.
func (r *route) takeBands(steps []Step) []Step {
	w, d, most := &r.writing, &r.reading, bandLength
	if r.entry != cached || r.unit == 8*r.parts {
		most = max(min(bandLength, stagedBytes/r.unit), maxLanes)
	}
	w.count, w.period, w.shift, d.count, d.period, d.shift = 1, 1, Step{}, 1, 1, Step{}
	take := func(b *band, i, most int) bool {
		if i < 0 || !b.extend(steps[i], most) {
			return false
		}
		steps = slices.Delete(steps, i, i+1)
		return true
	}
	r.dense = len(steps) > 0 && steps[len(steps)-1].To == r.unit
	write := func() bool {
		return take(w, slices.IndexFunc(steps, func(s Step) bool { return s.To == w.count*r.unit }), most)
	}
	read := func() bool {
		return take(d, slices.IndexFunc(steps, func(s Step) bool { return s.From == d.count*r.unit }), bandLength)
	}
	if r.dense && r.unit == 8*r.parts && turnable(steps, r.unit, r.Set.lanes/r.parts) {
		for r.turns = write(); d.count < w.count && read() || write() || read(); {
		}
		return steps
	}
	if !r.dense {
		take(w, len(steps)-1, bandLength)
	}
	for r.dense && write() {
	}
	slices.SortFunc(steps, func(a, b Step) int { return cmp.Compare(ints.Abs(b.From), ints.Abs(a.From)) })
	take(d, len(steps)-1, bandLength)
	return steps
}

// turnable reports whether squares of that side would be at least half full.
func turnable(steps []Step, element, side int) bool {
	inner := steps[len(steps)-1]
	across := slices.IndexFunc(steps[:len(steps)-1], func(s Step) bool { return s.From == element })
	if across < 0 {
		return false
	}
	// Each of the two goes on into a second step, unless that is the other one's first.
	writing, reading := inner.Extent, steps[across].Extent
	for i, s := range steps[:len(steps)-1] {
		if i != across && s.To == inner.Extent*element && (writing <= reading || s.From != steps[across].Extent*element) {
			writing *= s.Extent
		} else if s.From == steps[across].Extent*element {
			reading *= s.Extent
		}
	}
	return 2*writing*reading >= ints.RoundUp(writing, side)*ints.RoundUp(reading, side)
}

// overPlanes copies the bands at every position of the other steps.
func (r *route) overPlanes(to, from unsafe.Pointer, steps []Step) {
	if len(steps) == 1 && r.planes.Extent > 1 { // a few at a time, whose lines stay in the cache
		all := r.planes.Extent
		for i := 0; i < all; i += planesAtOnce {
			r.planes.Extent = min(planesAtOnce, all-i)
			r.overPlanes(unsafe.Add(to, i*r.planes.To), unsafe.Add(from, i*r.planes.From), nil)
		}
		r.planes.Extent = all
		return
	}
	if len(steps) > 0 {
		for i := range steps[0].Extent {
			r.overPlanes(unsafe.Add(to, i*steps[0].To), unsafe.Add(from, i*steps[0].From), steps[1:])
		}
		return
	}
	w, d := &r.writing, &r.reading
	for i := 0; i*w.period < w.count; i++ {
		for j := 0; j*d.period < d.count; j++ {
			to, from := unsafe.Add(to, i*w.shift.To+j*d.shift.To), unsafe.Add(from, i*w.shift.From+j*d.shift.From)
			r.copyPlane(to, from, min(w.period, w.count-i*w.period), d.to[:min(d.period, d.count-j*d.period)])
		}
	}
}
