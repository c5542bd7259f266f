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
	a.fill(first, 0, offsets)
}

// fill works out one period of the inner axes. Each later offset is a stride past an earlier one.
func (a Axes) fill(first, base int, offsets []int) {
	stride, inner := a[0].Stride, a[1:]
	if len(inner) == 0 {
		for i, offset := 0, base+first*stride; i < len(offsets); i, offset = i+1, offset+stride {
			offsets[i] = offset
		}
		return
	}
	period := inner.Len()
	base, first = base+first/period*stride, first%period
	known := min(period, len(offsets))
	wrap := min(period-first, known)
	if inner.fill(first, base, offsets[:wrap]); wrap < known {
		inner.fill(0, base+stride, offsets[wrap:known])
	}
	for i, earlier, later := 0, offsets[:len(offsets)-known], offsets[known:]; i < len(earlier) && i < len(later); i++ {
		later[i] = earlier[i] + stride
	}
}
