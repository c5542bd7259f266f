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

	steps    [MaxSteps]Step
	runs     runs
	squares  squares
	addition addition
	turned   [maxLanes * 17 * lineBytes]byte
}

// drainStreams orders the thread's streaming stores before all its later ones.
func drainStreams()

// Drain must follow copies that stream, before another thread or rank reads what they wrote.
func (*Mover) Drain() { drainStreams() }

// simplify orders the steps for writing and merges those that follow each other in both tensors.
// It returns at least two steps, or none for an empty copy.
func (m *Mover) simplify(steps []Step) []Step {
	kept := append(m.steps[:0], Step{Extent: 1}, Step{Extent: 1})
	for _, s := range steps {
		if s.Extent == 0 {
			return nil
		} else if s.Extent > 1 {
			kept = append(kept, s)
		}
	}
	slices.SortFunc(kept[2:], func(a, b Step) int { return cmp.Compare(ints.Abs(b.To), ints.Abs(a.To)) })
	merged := kept[:2]
	for _, s := range kept[2:] {
		if last := &merged[len(merged)-1]; last.To == s.Extent*s.To && last.From == s.Extent*s.From {
			*last = Step{last.Extent * s.Extent, s.To, s.From}
		} else {
			merged = append(merged, s)
		}
	}
	return merged[min(2, len(merged)-2):]
}

// longRunBytes is the length from which the runtime's copy wins: it writes lines without reading them.
const longRunBytes = 16 << 10

// Copy copies the bits of a tensor between any strides. The two must not overlap, unless they are one.
func (m *Mover) Copy(to, from unsafe.Pointer, dtype tensor.DType, steps []Step) {
	if steps = m.simplify(steps); steps == nil || to == from && !slices.ContainsFunc(steps, func(s Step) bool { return s.To != s.From }) {
		return
	}
	element, last := dtype.Bytes(), len(steps)-1
	inner := steps[last]
	across := slices.IndexFunc(steps, func(s Step) bool { return s.From == element })
	if inner.To != element || across < 0 || across == last && inner.Extent == 1 {
		overPlanes(to, from, steps, func(to, from unsafe.Pointer) { copyElements(to, from, steps[last-1], inner, dtype) })
		return
	}
	if inner.From == element {
		overPlanes(to, from, steps, func(to, from unsafe.Pointer) { m.copyPlane(to, from, steps[last-1], inner.Extent*element) })
		return
	}
	misalignment := int(uintptr(to)) | inner.Extent*element
	for _, s := range steps[:last] {
		misalignment |= s.To
	}
	reading, plane := steps[across], m.transposePlane
	copy(steps[across:], steps[across+1:last])
	steps[last-1], m.squares.streams = reading, m.Streams && misalignment%lineBytes == 0
	if m.Streams && !m.squares.streams && inner.Extent*element >= shortestStream {
		plane = m.transposeAndStream
	}
	overPlanes(to, from, steps, func(to, from unsafe.Pointer) { plane(to, from, reading, inner, dtype) })
}

// shortestStream is the length of a row, in bytes, that has a whole line wherever it starts.
const shortestStream = 2 * lineBytes

// copyPlane copies rows that are contiguous in both tensors.
func (m *Mover) copyPlane(to, from unsafe.Pointer, rows Step, bytes int) {
	const rowsAhead = 4
	m.runs = runs{to: to, from: from, rows: rows.Extent, toStep: rows.To, fromStep: rows.From, bytes: bytes, toAhead: rowsAhead * rows.To}
	switch m.runs.vectors, m.runs.lanes = m.Set.split(bytes / 8); {
	case m.Streams && bytes >= shortestStream:
		m.Set.streamRuns(&m.runs)
	case bytes < longRunBytes:
		m.Set.copyRuns(&m.runs)
	default:
		for row := range rows.Extent {
			copy(values(to, row*rows.To, bytes/8), values(from, row*rows.From, bytes/8))
		}
	}
}

// transposeAndStream turns a few rows at a time in a buffer, from which they can be streamed however
// they are aligned.
func (m *Mover) transposeAndStream(to, from unsafe.Pointer, reading, writing Step, dtype tensor.DType) {
	element, buffer := dtype.Bytes(), unsafe.Pointer(&m.turned)
	rows, pitch := lineBytes/element, len(m.turned)/(lineBytes/element)
	stretches := tensor.EvenSplit(writing.Extent, ints.CeilDiv(writing.Extent*element, pitch))
	for stretch := range stretches.Parts {
		start, count := stretches.Start(stretch), stretches.Count(stretch)
		for first := 0; first < reading.Extent; first += rows {
			band := Step{min(rows, reading.Extent-first), pitch, reading.From}
			m.transposePlane(buffer, unsafe.Add(from, start*writing.From+first*reading.From), band, Step{count, element, writing.From}, dtype)
			m.copyPlane(unsafe.Add(to, start*element+first*reading.To), buffer, Step{band.Extent, reading.To, pitch}, count*element)
		}
	}
}

// overPlanes visits every position of all steps but the last two.
func overPlanes(to, from unsafe.Pointer, steps []Step, visit func(to, from unsafe.Pointer)) {
	if len(steps) == 2 {
		visit(to, from)
		return
	}
	for i := range steps[0].Extent {
		overPlanes(unsafe.Add(to, i*steps[0].To), unsafe.Add(from, i*steps[0].From), steps[1:], visit)
	}
}

func copyElements(to, from unsafe.Pointer, outer, inner Step, dtype tensor.DType) {
	for row := range outer.Extent {
		to, from := unsafe.Add(to, row*outer.To), unsafe.Add(from, row*outer.From)
		if dtype == tensor.Float64 {
			copyRow[float64](to, from, inner)
		} else {
			copyRow[complex128](to, from, inner)
		}
	}
}

func copyRow[T float64 | complex128](to, from unsafe.Pointer, s Step) {
	for i := range s.Extent {
		*(*T)(unsafe.Add(to, i*s.To)) = *(*T)(unsafe.Add(from, i*s.From))
	}
}

// transposeBand is how many source rows a transposition reads side by side. Their lines and pages
// stay at hand from one square to the next.
const transposeBand = 64

// transposePlane copies a plane that is contiguous along one step in the source and along the
// other in the destination.
func (m *Mover) transposePlane(to, from unsafe.Pointer, reading, writing Step, dtype tensor.DType) {
	s, parts := &m.squares, dtype.Lanes()
	side := m.Set.lanes / parts
	s.fromStep, s.toStep, s.fromAhead, s.toAhead = side*writing.From, side*writing.To, 2*lineBytes, 2*side*reading.To
	if reading.Extent <= 2*side { // rows this short are over before a prefetch along them helps
		s.fromAhead, s.toAhead = 4*s.fromStep, 4*s.toStep
	}
	for band := 0; band < writing.Extent; {
		// A band is whole squares, or the one partial square at the edge.
		rows := min(side, writing.Extent-band)
		s.count, s.toLanes = max(min(writing.Extent-band, transposeBand)/side, 1), rows*parts
		spread(&s.fromRows, rows, writing.From)
		for first := 0; first < reading.Extent; first += side {
			if columns := min(side, reading.Extent-first); first == 0 || columns < side {
				s.fromLanes = columns * parts
				spread(&s.toRows, columns, reading.To)
			}
			s.from, s.to = unsafe.Add(from, band*writing.From+first*reading.From), unsafe.Add(to, band*writing.To+first*reading.To)
			m.Set.transpose[parts-1][m.Set.edge(min(s.fromLanes, s.toLanes))](s)
		}
		band += s.count * rows
	}
}

func spread(rows *[maxLanes]int, count, stride int) {
	*rows = [maxLanes]int{}
	for i := range count {
		rows[i] = i * stride
	}
}
