package tensor

// Axis is an extent with a stride in bytes.
type Axis struct{ Extent, Stride int }

// Axes flattens several axes, outermost first, to one index.
type Axes []Axis

// Len is the number of indices.
func (a Axes) Len() int {
	count := 1
	for _, axis := range a {
		count *= axis.Extent
	}
	return count
}

// With appends an inner axis, merging it into the last one where the strides allow.
func (a Axes) With(extent, stride int) Axes {
	last := len(a) - 1
	switch {
	case extent == 1:
		return a
	case last >= 0 && a[last].Stride == extent*stride:
		a[last] = Axis{a[last].Extent * extent, stride}
		return a
	}
	return append(a, Axis{extent, stride})
}

// Offset is the byte offset of one index.
func (a Axes) Offset(index int) int {
	offset := 0
	for i := len(a) - 1; i > 0; i-- {
		offset += index % a[i].Extent * a[i].Stride
		index /= a[i].Extent
	}
	if len(a) > 0 {
		offset += index * a[0].Stride
	}
	return offset
}

// Fill writes the byte offsets of the indices from first on.
func (a Axes) Fill(first int, offsets []int) {
	if len(a) == 0 {
		clear(offsets)
		return
	}
	inner := a[len(a)-1]
	for len(offsets) > 0 {
		run := offsets[:min(len(offsets), inner.Extent-first%inner.Extent)]
		offset := a.Offset(first)
		for i := range run {
			run[i] = offset
			offset += inner.Stride
		}
		first += len(run)
		offsets = offsets[len(run):]
	}
}
