package sparse

import (
	"unsafe"

	"vqtc/core/kernel"
	"vqtc/core/tensor"
)

// mover copies between views whose axes may be lists of coordinates.
type mover struct {
	*kernel.Mover
	tables scratch
	steps  []kernel.Step
	// listed has the labels of the current copy that are not evenly spaced in both views.
	listed []listedStep
}

type listedStep struct {
	count    int
	to, from line
}

// tablesPerLabel is the most tables that a label needs at once: its coordinates in a cell, in a
// term and in a run of k, and their places in two views.
const tablesPerLabel = 8

func (g *grid) newMover(m *kernel.Mover) mover {
	labels := len(g.labels) + 1
	return mover{m, make(scratch, 0, tablesPerLabel*g.tableRoom()), make([]kernel.Step, 0, labels), make([]listedStep, 0, labels)}
}

func (g *grid) newView() view { return view{tracks: make([]track, len(g.labels))} }

// layOut makes a view that of a buffer with a box's elements in row-major order, that far apart.
func (v *view) layOut(data unsafe.Pointer, box []track, labels []int, stride int) {
	v.data = data
	for i := len(labels) - 1; i >= 0; i-- {
		t := &v.tracks[labels[i]]
		*t = box[labels[i]]
		t.ordinals, t.stride, stride = nil, stride, stride*t.count
	}
}

// align finds a box in two views that both have all of it, and returns where it starts.
func (m *mover) align(to, from *view, box []track, labels []int) (toData, fromData unsafe.Pointer) {
	toData, fromData, m.steps, m.listed = to.data, from.data, m.steps[:0], m.listed[:0]
	for _, l := range labels {
		s := listedStep{box[l].count, to.tracks[l].project(&box[l], &m.tables), from.tracks[l].project(&box[l], &m.tables)}
		toData, fromData = unsafe.Add(toData, s.to.origin), unsafe.Add(fromData, s.from.origin)
		if s.to.table != nil || s.from.table != nil {
			m.listed = append(m.listed, s)
		} else if s.count > 1 && s.to.step != 0 {
			m.steps = append(m.steps, kernel.Step{Extent: s.count, To: s.to.step, From: s.from.step})
		}
	}
	return toData, fromData
}

// move copies a box from one view to another.
func (m *mover) move(to, from *view, box []track, labels []int, dtype tensor.DType) {
	mark := len(m.tables)
	toData, fromData := m.align(to, from, box, labels)
	const shortestCopy = 32
	elements := 1
	for _, s := range m.steps {
		elements *= s.Extent
	}
	if len(m.listed) > 0 && elements < shortestCopy {
		for _, s := range m.steps {
			last := len(m.listed) - 1
			m.listed = append(m.listed[:last], listedStep{s.Extent, line{step: s.To}, line{step: s.From}}, m.listed[last])
		}
		m.steps = m.steps[:0]
	}
	m.descend(toData, fromData, m.listed, dtype)
	m.tables = m.tables[:mark]
}

func (m *mover) descend(to, from unsafe.Pointer, listed []listedStep, dtype tensor.DType) {
	switch {
	case len(listed) == 0:
		m.Copy(to, from, dtype, m.steps)
	case len(listed) > 1 || len(m.steps) > 0:
		for i := range listed[0].count {
			m.descend(unsafe.Add(to, listed[0].to.at(i)), unsafe.Add(from, listed[0].from.at(i)), listed[1:], dtype)
		}
	case dtype == tensor.Float64:
		gather[float64](to, from, &listed[0])
	default:
		gather[complex128](to, from, &listed[0])
	}
}

func gather[T float64 | complex128](to, from unsafe.Pointer, s *listedStep) {
	if s.to.table == nil && s.from.table != nil {
		for i, offset := range s.from.table {
			*(*T)(unsafe.Add(to, i*s.to.step)) = *(*T)(unsafe.Add(from, offset))
		}
		return
	}
	for i := range s.count {
		*(*T)(unsafe.Add(to, s.to.at(i))) = *(*T)(unsafe.Add(from, s.from.at(i)))
	}
}

// flatten finds a box's labels in a view as one evenly spaced index, if they are that.
func (m *mover) flatten(v *view, box []track, labels []int) (flat line, even bool) {
	mark, length := len(m.tables), 1
	even = true
	for i := len(labels) - 1; i >= 0 && even; i-- {
		set := &box[labels[i]]
		this := v.tracks[labels[i]].project(set, &m.tables)
		if flat.origin += this.origin; length == 1 {
			flat.step = this.step
		}
		even, length = this.table == nil && (set.count == 1 || this.step == length*flat.step), length*set.count
	}
	m.tables = m.tables[:mark]
	return flat, even
}

func volumeOf(box []track, labels []int) int {
	elements := 1
	for _, l := range labels {
		elements *= box[l].count
	}
	return elements
}
