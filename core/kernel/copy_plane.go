package kernel

import (
	"unsafe"

	"vqtc/core/ints"
)

const (
	// shortestStream is the length of a row, in bytes, that has a whole line wherever it starts.
	shortestStream = 2 * lineBytes
	// longRunBytes is the length from which the runtime's copy wins: it writes lines without reading them.
	longRunBytes = 16 << 10
	// A staged row has up to stagedBytes. The extra line keeps the rows in different sets of the cache.
	stagedBytes = 8 * bandLength
	stagedPitch = stagedBytes + lineBytes
)

var stagedRows = func() (rows [maxLanes]int) {
	for i := range rows {
		rows[i] = i * stagedPitch
	}
	return rows
}()

// copyPlane copies the first positions of the writing band into some rows of the reading band.
func (r *route) copyPlane(to, from unsafe.Pointer, width int, rows []int) {
	bytes, e := width*r.unit, r.entry
	r.runs.toAhead = r.ahead.To
	if e == cached || !r.dense || bytes > stagedBytes || e == streamed && (r.turns && r.squares.streams || bytes < shortestStream) {
		r.copyRows(to, from, width, rows, r.reading.from[:], e)
		return
	}
	staged := unsafe.Pointer(&r.staged)
	for first := 0; first < len(rows); first += maxLanes {
		count := min(maxLanes, len(rows)-first)
		r.copyRows(staged, from, width, stagedRows[:count], r.reading.from[first:], cached)
		r.copyRuns(to, staged, rows[first:first+count], stagedRows[:], bytes, e)
	}
}

func (r *route) copyRows(to, from unsafe.Pointer, width int, toRows, fromRows []int, e entry) {
	w := &r.writing
	if r.turns {
		r.turn(to, unsafe.Add(from, fromRows[0]), w.from[:width], toRows)
		return
	}
	for i, offset := range toRows {
		switch to, from := unsafe.Add(to, offset), unsafe.Add(from, fromRows[i]); {
		case r.unit > 8*r.parts:
			r.copyRuns(to, from, w.to[:width], w.from[:], r.unit, e)
		case r.parts == 1:
			moveElements[float64](to, from, w, width, r.dense)
		default:
			moveElements[complex128](to, from, w, width, r.dense)
		}
	}
}

// copyRuns copies runs that are contiguous in both tensors.
func (m *Mover) copyRuns(to, from unsafe.Pointer, toRows, fromRows []int, bytes int, e entry) {
	r := &m.runs
	r.to, r.from, r.toRows, r.fromRows, r.rows, r.bytes = to, from, &toRows[0], &fromRows[0], len(toRows), bytes
	switch r.vectors, r.lanes = m.Set.split(bytes / 8); {
	case e == scaled:
		m.Set.scaleRuns(r)
	case e == streamed && bytes >= shortestStream:
		m.Set.streamRuns(r)
	case bytes < longRunBytes:
		m.Set.copyRuns(r)
	default:
		for i, offset := range toRows {
			copy(values(to, offset, bytes/8), values(from, fromRows[i], bytes/8))
		}
	}
}

// moveElements copies the first elements of a band one by one.
func moveElements[T float64 | complex128](to, from unsafe.Pointer, b *band, width int, dense bool) {
	if dense {
		gather[T](to, from, b.from[:width])
		return
	}
	for i, offset := range b.to[:width] {
		*(*T)(unsafe.Add(to, offset)) = *(*T)(unsafe.Add(from, b.from[i]))
	}
}

// gather copies the elements at some offsets into consecutive ones.
func gather[T float64 | complex128](to, from unsafe.Pointer, offsets []int) {
	at := func(offset int) T { return *(*T)(unsafe.Add(from, offset)) }
	i, size := 0, int(unsafe.Sizeof(*new(T)))
	for ; i+4 <= len(offsets); i += 4 {
		four, into := (*[4]int)(unsafe.Pointer(later(unsafe.SliceData(offsets), 8*i))), (*[4]T)(unsafe.Add(to, i*size))
		into[0], into[1], into[2], into[3] = at(four[0]), at(four[1]), at(four[2]), at(four[3])
	}
	for ; i < len(offsets); i++ {
		*(*T)(unsafe.Add(to, i*size)) = at(offsets[i])
	}
}

// turn transposes the contiguous rows at some offsets into contiguous rows at others, and does so
// again at each position of the route's stack of planes.
func (r *route) turn(to, from unsafe.Pointer, fromRows, toRows []int) {
	q, side := &r.squares, r.Set.lanes/r.parts
	q.fromStep, q.toStep, q.fromRowsStep, q.fromAhead = r.planes.From, r.planes.To, 0, 2*lineBytes
	if r.reading.count <= 2*side { // rows this short are over before a prefetch along them helps
		q.fromAhead = r.ahead.From
	}
	whole, together := len(fromRows)/side*side, 1
	if whole < len(fromRows) {
		pad(&r.fromRows, fromRows[whole:])
	}
	if r.planes.Extent == 1 {
		q.fromStep, q.toStep, q.fromRowsStep, together = 0, side*r.unit, 8*side, whole/side
	}
	for first := 0; first < len(toRows); first += side {
		q.from, q.fromLanes, q.toRows = unsafe.Add(from, first*r.unit), min(side, len(toRows)-first)*r.parts, &toRows[first]
		if q.toAhead = toRows[min(first+2*side, len(toRows)-1)] - toRows[first]; r.planes.Extent > 1 {
			q.toAhead = r.ahead.To
		}
		if first+side > len(toRows) {
			q.toRows = pad(&r.toRows, toRows[first:])
		}
		for i := 0; i < whole; i += side * together {
			q.to, q.toLanes, q.fromRows, q.count = unsafe.Add(to, i*r.unit), r.Set.lanes, &fromRows[i], together*r.planes.Extent
			r.Set.transpose[r.parts-1][r.Set.edge(q.fromLanes)](q)
		}
		if whole < len(fromRows) {
			q.to, q.toLanes, q.fromRows, q.count = unsafe.Add(to, whole*r.unit), (len(fromRows)-whole)*r.parts, &r.fromRows[0], r.planes.Extent
			r.Set.transpose[r.parts-1][1](q)
		}
	}
}

// pad lists the rows of a square at an edge.
func pad(square *[maxLanes]int, rows []int) *int {
	for i := range square {
		square[i] = rows[i*ints.Bit(i < len(rows))]
	}
	return &square[0]
}
