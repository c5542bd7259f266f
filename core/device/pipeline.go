package device

import (
	"math"
	"slices"
	"unsafe"

	"vqtc/core/fault"
	"vqtc/core/ints"
	"vqtc/core/kernel"
	"vqtc/core/tensor"
)

// job is a product, or one subtree of it, and where its sums go.
type job struct {
	product *kernel.Product
	// rows counts from the start of the product's range of k.
	rows    tensor.Span
	target  kernel.Target
	copies  bool
	resumes bool
	// corrections, if not nil, are in the host's memory and stay apart from the sums.
	corrections unsafe.Pointer
}

// kept is an operand's box on the device.
type kept struct {
	key     [3]int // its batch, its row or column, and its k
	lastUse int    // zero while the slot is empty
}

// pipeline runs one job at a time.
type pipeline struct {
	*Device
	host Host
	job
	problem problem
	cut     cut
	sizes   []int
	views   [3]view
	// box is the current step's, and mirror its image. chunk is a part of either.
	box, mirror, chunk box

	scratch    Span
	pools      [2]Span
	kept       [2][]kept
	uses       int
	stacks     Span
	blocks     int // so far
	up, down   ring
	arrivals   [ringSlots]arrival
	departures []departure

	work, adding    Work
	depths          [2][1]tensor.Axis
	copying         kernel.Product
	copied          kernel.Target
	loops, entering []kernel.Loop
}

// run returns when the job's last consumer is done, so the caller may then reuse its operands.
func (p *pipeline) run(j job) {
	if p.failure != nil {
		return
	}
	p.job = j
	var panicked error
	defer func() { p.fail(panicked) }() // the queued work must not outlive the call
	defer fault.Recover(&panicked)
	p.prepare()
	rows, columns := p.cut.rungs[kernel.Row].boxes, p.cut.rungs[kernel.Column].boxes
	for batch := range p.cut.rungs[kernel.Batch].boxes {
		for row, column := range blockOrder(rows, columns, p.cut.shells) {
			if p.failure != nil {
				return
			}
			if !p.problem.mirrored || column >= row {
				p.sumBlock([3]int{batch, row, column})
			}
		}
	}
	p.driver.Record(Compute, computeEvent)
	for p.await(computeEvent); p.failure == nil && (len(p.departures) > 0 || p.down.over < p.down.begun); {
		p.serve()
	}
}

// blockOrder goes row by row or, in shells, through ever larger rectangles of the whole's proportions.
func blockOrder(rows, columns int, shells bool) func(yield func(row, column int) bool) {
	return func(yield func(row, column int) bool) {
		for height, width := 0, columns*ints.Bit(!shells); height < rows || width < columns; {
			if height < rows && (width == columns || height*columns <= width*rows) {
				for column := range width {
					if !yield(height, column) {
						return
					}
				}
				height++
				continue
			}
			for row := range height {
				if !yield(row, width) {
					return
				}
			}
			width++
		}
	}
}

// prepare cuts the job, and lays its slots out in the reserved memory.
func (p *pipeline) prepare() {
	product, loops := p.product, p.product.Loops
	sums := product.DType()
	if p.copies {
		sums = product.Operands[kernel.Left].DType
	}
	p.problem = problem{
		loops: loops, depth: p.rows.Len(), copies: p.copies, mirrored: !p.copies && !p.resumes && mirrored(product),
		dtypes:      [3]tensor.DType{product.Operands[kernel.Left].DType, product.Operands[kernel.Right].DType, sums},
		compensated: product.Summation == tensor.Compensated && !p.copies,
	}
	for of, operand := range [...]kernel.Operand{product.Operands[kernel.Left], product.Operands[kernel.Right], {Data: p.target.Data, DType: sums}} {
		p.views[of] = newView(operand, loops, of)
		p.problem.scalar[of] = len(p.views[of].order) == 0
		p.problem.staged[of] = (of != kernel.Right || !p.copies) && !p.Holds(unsafe.Add(operand.Data, operand.K.Offset(operand.Origin)))
	}
	room := p.census[itemBoxes].Bytes
	for side := range product.Operands {
		p.problem.gathered[side] = !p.problem.staged[side] && !p.copies && scattered(product, side) && float64(room) >= min(p.problem.bytes(side), mostStaging)
	}
	p.cut = p.problem.choose(room)
	p.sizes = p.problem.sizes(&p.cut)

	memory, pinned := p.arenas[OnDevice], p.arenas[Pinned]
	p.scratch = memory.take(p.census[itemScratch].Bytes)
	for side, slots := range p.cut.slots {
		p.pools[side], p.kept[side] = memory.take(slots*p.cut.slotBytes[side]), make([]kept, slots)
	}
	p.stacks, p.up, p.down, p.departures = memory, ring{}, ring{}, p.departures[:0]
	axes := len(p.sizes)
	for i := range ringSlots {
		p.up.slots[i], p.down.slots[i] = pinned.take(p.census[itemStaging].Bytes), pinned.take(p.census[itemStaging].Bytes)
		p.arrivals[i].slab.box, p.arrivals[i].chunk = newBox(axes), newBox(axes)
	}
	p.box, p.mirror, p.chunk = newBox(axes), newBox(axes), newBox(axes)
	p.loops, p.entering = slices.Grow(p.loops[:0], axes+tensor.MaxArrayAxes), slices.Grow(p.entering[:0], axes)
}

// mirrored reports whether the right operand is the left one, with the column loops for the row loops.
func mirrored(p *kernel.Product) bool {
	left, right := &p.Operands[kernel.Left], &p.Operands[kernel.Right]
	return p.Symmetry != kernel.General ||
		left.Data == right.Data && left.DType == right.DType && left.Origin == right.Origin && slices.Equal(left.K, right.K) &&
			left.Depth == nil && right.Depth == nil &&
			!slices.ContainsFunc(p.Loops, func(l kernel.Loop) bool {
				return l.Role != kernel.Batch || l.Stride[kernel.Left] != l.Stride[kernel.Right]
			})
}

// scattered reports whether tiles would read an operand often, and a fraction of each sector at a
// time: it is contiguous neither along its own loops nor along the innermost axis of k.
func scattered(p *kernel.Product, side int) bool {
	const sectorBytes, often = 32, 8
	finest, useful, uses := math.MaxInt, math.MaxInt, 1
	step := func(stride int, helps bool) {
		if stride = ints.Abs(stride); stride != 0 {
			if finest = min(finest, stride); helps {
				useful = min(useful, stride)
			}
		}
	}
	for _, loop := range p.Loops {
		if !has(side, loop.Role) {
			uses *= loop.Extent
		} else if loop.Extent > 1 {
			step(loop.Stride[side], loop.Role != kernel.Batch)
		}
	}
	for i, axis := range p.Operands[side].K {
		step(axis.Stride, i == len(p.Operands[side].K)-1)
	}
	return finest < sectorBytes && useful >= sectorBytes && useful < math.MaxInt && uses >= often
}

// locate sets a box's loops to a block, which has an index for each role.
func (p *pipeline) locate(b box, block [3]int) {
	for i, loop := range slices.Backward(p.product.Loops) {
		boxes := ints.CeilDiv(loop.Extent, p.sizes[i])
		b.first[i], block[loop.Role] = block[loop.Role]%boxes*p.sizes[i], block[loop.Role]/boxes
		b.extent[i] = min(p.sizes[i], loop.Extent-b.first[i])
	}
}
