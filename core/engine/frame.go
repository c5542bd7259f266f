package engine

import (
	"cmp"
	"slices"
	"unsafe"

	"vqtc/core/device"
	"vqtc/core/kernel"
	"vqtc/core/plan"
	"vqtc/core/tensor"
)

// frame addresses the elements of a tensor, or of a part of it, by the indices of its labels.
type frame struct {
	data   unsafe.Pointer
	offset int
	axes   []frameAxis
	// A frame that has rows is a message's, and has no axes: the elements that are copied follow each other
	// in the tensor's order. It has that many values of k, and the copy starts at one of them.
	rows, row int
}

// frameAxis runs along a label, or along the indices of it that one part of a split has.
type frameAxis struct {
	label, stride int
	split         *tensor.Split
	part          int
}

// at is what an index of a label adds to an element's offset.
func (f *frame) at(label, index int) (offset int) {
	for _, axis := range f.axes {
		if axis.label == label && axis.split != nil {
			offset += axis.split.Before(axis.part, index) * axis.stride
		} else if axis.label == label {
			offset += index * axis.stride
		}
	}
	return offset
}

// stride is the step between consecutive indices of a label.
func (f *frame) stride(label int) (stride int) {
	for _, axis := range f.axes {
		if axis.label == label {
			stride += axis.stride
		}
	}
	return stride
}

// corner is the offset of the first indices that a region has of some labels.
func (f *frame) corner(r *plan.Region, labels tensor.Span) (offset int) {
	for label := labels.First; label < labels.End; label++ {
		offset += f.at(label, r.Labels[label].Lowest())
	}
	return offset
}

// frameDense makes the frame that of a dense buffer with a tensor's elements of one member's tile and
// some values of k. It returns the stride of k.
func (r *Run) frameDense(f *frame, of, member, tile int, k tensor.Span, data unsafe.Pointer) (step int) {
	p := r.Part
	f.data, f.offset, f.axes = data, 0, f.axes[:0]
	bytes := p.Tensors[of].DType.Bytes()
	for _, label := range slices.Backward(r.orders[of]) {
		positions := k
		if label < p.Free {
			split, part := p.Cut(label, member)
			positions, f.axes = p.Positions(label, member, tile), append(f.axes, frameAxis{label, bytes, split, part})
		} else {
			step = bytes
		}
		f.offset, bytes = f.offset-positions.First*bytes, bytes*positions.Len()
	}
	return step
}

// frameSums makes r.buffered the frame of the sums of one member's tile.
func (r *Run) frameSums(member, tile int, sums []float64) {
	r.frameDense(&r.buffered, plan.Out, member, tile, tensor.Span{}, address(sums))
}

// framePanel makes r.buffered the frame of an operand's panel, which has some values of k of the current tile.
func (r *Run) framePanel(side int, k tensor.Span) {
	p, f := r.Part, &r.buffered
	stride := r.frameDense(f, side, p.Member, r.task.Tile, k, r.panel(side))
	for label := len(p.Labels) - 1; label >= p.Free; label-- {
		f.axes, stride = append(f.axes, frameAxis{label: label, stride: stride}), stride*p.Labels[label].Extent
	}
}

func messageFrame(payload []float64, rows int) frame {
	return frame{data: address(payload), rows: rows}
}

// copier moves what a region has of a tensor from one frame to another.
type copier struct {
	mover       kernel.Mover
	accelerator *device.Device
	problem     *plan.Problem
	orders      *[3][]int
	of          int
	region      *plan.Region
	frames      [2]frame // to, from
	target      *kernel.Target
	labels      []int
	packings    []int // the stride of each label in a message
	steps       []kernel.Step
}

// copy stores the elements as a target says, if one is given.
func (c *copier) copy(to, from *frame, of int, region *plan.Region, target *kernel.Target) {
	p := c.problem
	c.of, c.region, c.frames, c.target, c.labels = of, region, [2]frame{*to, *from}, target, c.labels[:0]
	bytes, step := p.Tensors[of].DType.Bytes(), 0
	for _, label := range slices.Backward(c.orders[of]) {
		if label == p.Free {
			step, bytes = bytes, bytes*max(to.rows, from.rows)
		} else {
			c.labels, c.packings[label], bytes = append(c.labels, label), bytes, bytes*region.Labels[label].Count()
		}
	}
	if of == plan.Out {
		c.descend(0, [2]int{to.offset, from.offset}, c.steps[:0])
		return
	}
	for label := p.Free; label < len(p.Labels); label++ {
		c.labels = append(c.labels, label)
	}
	p.Boxes(region, func() { c.copyBox(step) })
}

// copyBox takes the stride of k in a message.
func (c *copier) copyBox(step int) {
	p, rows := c.problem, 1
	for label := len(p.Labels) - 1; label >= p.Free; label-- {
		c.packings[label], rows = rows*step, rows*c.region.Labels[label].Count()
	}
	if rows == 0 {
		return
	}
	var offsets [2]int
	for i := range c.frames {
		f := &c.frames[i]
		if offsets[i] = f.offset + f.row*step; f.rows > 0 {
			f.row += rows
		}
	}
	c.descend(0, offsets, c.steps[:0])
}

// descend goes through the runs of each label, which together make strided copies.
func (c *copier) descend(depth int, offsets [2]int, steps []kernel.Step) {
	for ; depth < len(c.labels) && c.region.Labels[c.labels[depth]].Solid(); depth++ {
		steps = c.enter(c.labels[depth], &tensor.Run{Span: c.region.Labels[c.labels[depth]].Span, Repeats: 1}, &offsets, steps)
	}
	if depth == len(c.labels) {
		from, dtype := unsafe.Add(c.frames[1].data, offsets[1]), c.problem.Tensors[c.of].DType
		plain := kernel.Target{Data: c.frames[0].data, DType: dtype, Alpha: 1}
		c.accelerator.Move(&c.mover, cmp.Or(c.target, &plain), offsets[0], from, dtype, steps)
		return
	}
	for run := range c.region.Labels[c.labels[depth]].Runs {
		inside := offsets
		more := c.enter(c.labels[depth], &run, &inside, steps)
		c.descend(depth+1, inside, more)
	}
}

// enter moves the offsets to the start of a label's run, and appends the steps along it.
func (c *copier) enter(label int, run *tensor.Run, offsets *[2]int, steps []kernel.Step) []kernel.Step {
	var unit, period [2]int
	for i := range c.frames {
		f, packing := &c.frames[i], c.packings[label]
		first := run.Position * packing
		if unit[i], period[i] = packing, run.PerPeriod*packing; f.rows == 0 {
			if first, unit[i] = f.at(label, run.First), f.stride(label); run.Repeats > 1 {
				period[i] = f.at(label, run.First+run.Period) - first
			}
		}
		offsets[i] += first
	}
	if run.Repeats > 1 {
		steps = append(steps, kernel.Step{Extent: run.Repeats, To: period[0], From: period[1]})
	}
	return append(steps, kernel.Step{Extent: run.Len(), To: unit[0], From: unit[1]})
}
