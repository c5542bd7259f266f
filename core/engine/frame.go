package engine

import (
	"cmp"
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
	// packed says that there are no axes: the elements that are copied follow each other, in the
	// order of k and then of the free labels. Messages are laid out so.
	packed bool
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

// frameTile makes the frame that of a dense buffer with a tensor's elements of one member's tile,
// and returns their size in bytes.
func (r *Run) frameTile(f *frame, of, member, tile int, data unsafe.Pointer) (bytes int) {
	p := r.Part
	f.data, f.offset, f.axes, bytes = data, 0, f.axes[:0], p.Tensors[of].DType.Bytes()
	for label := p.Free - 1; label >= 0; label-- {
		if p.Tensors[of].Has(label) {
			split, part := p.Cut(label, member)
			positions := p.Positions(label, member, tile)
			f.axes, f.offset = append(f.axes, frameAxis{label, bytes, split, part}), f.offset-positions.First*bytes
			bytes *= positions.Len()
		}
	}
	return bytes
}

// framePanel makes the frame that of a dense buffer with one row for each k of a task.
func (r *Run) framePanel(f *frame, side int, task plan.Task, data unsafe.Pointer) {
	p := r.Part
	rowBytes := r.frameTile(f, side, p.Member, task.Tile, data)
	f.offset -= task.First * rowBytes
	for label, stride := len(p.Labels)-1, rowBytes; label >= p.Free; label-- {
		f.axes, stride = append(f.axes, frameAxis{label: label, stride: stride}), stride*p.Labels[label].Extent
	}
}

func messageFrame(payload []float64) frame {
	return frame{data: unsafe.Pointer(unsafe.SliceData(payload)), packed: true}
}

// copier moves what a region has of a tensor from one frame to another.
type copier struct {
	mover       kernel.Mover
	accelerator *device.Device
	problem     *plan.Problem
	of          int
	region      *plan.Region
	frames      [2]frame // to, from
	target      *kernel.Target
	labels      []int
	packings    []int // the stride of each of the labels in a packed frame
	steps       []kernel.Step
}

// copy stores the elements as a target says, if one is given.
func (c *copier) copy(to, from *frame, of int, region *plan.Region, target *kernel.Target) {
	p := c.problem
	c.of, c.region, c.frames, c.target, c.labels = of, region, [2]frame{*to, *from}, target, c.labels[:0]
	for i := range p.Labels {
		if label := (i + p.Free) % len(p.Labels); p.Tensors[of].Has(label) || label >= p.Free && of != plan.Out {
			c.labels = append(c.labels, label)
		}
	}
	if of == plan.Out {
		c.copyBox()
	} else {
		p.Boxes(region, c.copyBox)
	}
}

func (c *copier) copyBox() {
	bytes := c.problem.Tensors[c.of].DType.Bytes()
	for i := len(c.labels) - 1; i >= 0; i-- {
		c.packings[i] = bytes
		bytes *= c.region.Labels[c.labels[i]].Count()
	}
	c.descend(0, [2]int{c.frames[0].offset, c.frames[1].offset}, c.steps[:0])
	for i := range c.frames {
		if c.frames[i].packed {
			c.frames[i].offset += bytes
		}
	}
}

// descend goes through the runs of each label, which together make strided copies.
func (c *copier) descend(depth int, offsets [2]int, steps []kernel.Step) {
	if depth == len(c.labels) {
		from, dtype := unsafe.Add(c.frames[1].data, offsets[1]), c.problem.Tensors[c.of].DType
		plain := kernel.Target{Data: c.frames[0].data, DType: dtype, Alpha: 1}
		c.accelerator.Move(&c.mover, cmp.Or(c.target, &plain), offsets[0], from, dtype, steps)
		return
	}
	label, packing := c.labels[depth], c.packings[depth]
	for run := range c.region.Labels[label].Runs {
		var first, unit, period [2]int
		for i := range c.frames {
			first[i], unit[i], period[i] = run.Position*packing, packing, run.PerPeriod*packing
			if f := &c.frames[i]; !f.packed {
				first[i], unit[i] = f.at(label, run.First), f.stride(label)
				period[i] = f.at(label, run.First+run.Period) - first[i]
			}
		}
		c.descend(depth+1, [2]int{offsets[0] + first[0], offsets[1] + first[1]}, append(steps,
			kernel.Step{Extent: run.Repeats, To: period[0], From: period[1]}, kernel.Step{Extent: run.Len(), To: unit[0], From: unit[1]}))
	}
}
