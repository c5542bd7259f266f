package engine

import (
	"unsafe"

	"vqtc/core/fault"
	"vqtc/core/kernel"
	"vqtc/core/plan"
	"vqtc/core/record"
	"vqtc/core/tensor"
)

// Sources is what a run with fed operands needs from outside.
type Sources interface {
	// Array gives the rank's part of an array that a maker reads.
	Array(plan.Input) tensor.Array
	// Provide asks for some indices of a stream. The slab starts as a row-major buffer with room for
	// them, and may be pointed to other memory, which is borrowed until the stream's next request.
	Provide(stream *plan.Feed, indices tensor.Span, slab *tensor.Array) error
}

// window has the current slab of a feed.
type window struct {
	*plan.Feed
	run     *Run
	indices tensor.Span
	slab    tensor.Array
	// buffer is the room for a slab, and shape that of the rank's whole part.
	buffer []byte
	shape  []int
	maker  *factors
}

func (r *Run) startWindows() {
	if r.Sizes.SlabBytes == 0 {
		return
	}
	windows, room := map[*plan.Feed]*window{}, r.Memory.Buffer(plan.ItemSlabs, 0)
	connect := func(f *factors) {
		for side := range f.windows {
			if f.windows[side] = windows[f.part.Tensors[side].Feed]; f.windows[side] != nil {
				f.held[side] = f.part.NewRegion()
			}
		}
	}
	for feed, bytes := range r.Part.Feeds {
		w := &window{Feed: feed, run: r, buffer: room[:bytes]}
		spread := feed.Layout.Spread(r.Part.Ranks)
		if w.shape, _ = spread.Local(feed.Layout.Shape, r.Part.Me); feed.Maker != nil {
			w.maker = new(factors)
			w.maker.start(feed.Making.Part(r.Part.Me), &[3]tensor.Array{r.Sources.Array(feed.Maker.Inputs[plan.Left]), r.Sources.Array(feed.Maker.Inputs[plan.Right])})
			connect(w.maker)
		}
		windows[feed], room = w, room[bytes:]
	}
	connect(&r.factors)
}

// show makes the slab one that has some indices.
func (w *window) show(indices tensor.Span) error {
	if indices.First >= w.indices.First && indices.End <= w.indices.End {
		return nil
	} else if w.Once && indices.First < w.indices.End {
		return fault.New(fault.Internal, "internal fault, please report it: index %d of a single-pass stream is needed again", indices.First)
	}
	w.indices, w.shape[w.Axis] = indices, indices.Len()
	w.slab = tensor.Array{Data: unsafe.Pointer(&w.buffer[0]), DType: w.Layout.DType, Shape: w.shape}
	if w.maker != nil {
		return w.make()
	}
	r := w.run
	was := r.Recorder.Enter(record.Provider)
	err := r.Sources.Provide(w.Feed, indices, &w.slab)
	if r.Recorder.Enter(was); err != nil {
		return Explain(err, r.Provider.Poll)
	}
	if own := unsafe.Pointer(&w.buffer[0]); w.Copied && uintptr(w.slab.Data)-uintptr(own) >= uintptr(len(w.buffer)) {
		borrowed := w.slab
		w.slab.Data, w.slab.Strides = own, nil
		r.Accelerator.Move(&r.copier.mover, &kernel.Target{Data: own, DType: borrowed.DType, Alpha: 1}, 0, borrowed.Data, borrowed.DType, CopySteps(&w.slab, &borrowed))
	}
	return nil
}

// make has the step that an intermediate comes from compute the slab.
func (w *window) make() error {
	m, out := w.maker, &w.Maker.Tensors[plan.Out]
	m.tile.Set(m.part.Own[plan.Out])
	m.tile.Labels[out.Labels[w.Axis]].Clip(w.indices)
	for side := range m.windows {
		if err := m.loadTile(side, m.tile); err != nil {
			return err
		}
		m.useStored(side)
	}
	m.frameArray(plan.Out, &w.slab)
	m.useStrides(plan.Out, &m.stored[plan.Out])
	m.span(m.tile.K)
	w.run.target = kernel.Target{Data: w.slab.Data, DType: out.DType, Alpha: 1, Conjugate: out.Conjugate}
	return w.run.device.Contract(&m.product, &w.run.target)
}

// load makes an operand's stored frame that of a slab with some indices.
func (f *factors) load(side int, indices tensor.Span) error {
	w := f.windows[side]
	if err := w.show(indices); err != nil {
		return err
	}
	f.frameArray(side, &w.slab)
	f.held[side].Set(f.part.Own[side])
	if label := f.part.FeedLabel(side); label != plan.Broadcast {
		position := w.indices.First
		if split, part := f.part.AxisCut(side, w.Axis); split != nil {
			position = split.Before(part, position)
		}
		f.stored[side].offset = -position * w.slab.Stride(w.Axis)
		f.held[side].Labels[label].Clip(w.indices)
	}
	return nil
}

// loadTile loads what a region has of an operand, unless that is in memory or fed along a summed label.
func (f *factors) loadTile(side int, region *plan.Region) error {
	switch label := f.part.FeedLabel(side); {
	case f.windows[side] == nil || label >= f.part.Free:
		return nil
	case label == plan.Broadcast:
		return f.load(side, tensor.Span{End: 1})
	default:
		return f.load(side, region.Labels[label].RunFrom(0))
	}
}

// loadRows loads the slabs that some operands have for the first of some values of k, if they are fed
// along a summed label. It returns those of the values that need no others.
func (f *factors) loadRows(sides [2]bool, rows tensor.Span) (tensor.Span, error) {
	p, last := f.part, rows.End-1
	for side, wanted := range sides {
		label := p.FeedLabel(side)
		if !wanted || label < p.Free {
			continue
		}
		own, inner, extent := &p.Own[side].Labels[label], p.Inner(label), p.Labels[label].Extent
		index := rows.First / inner % extent
		indices, end := own.RunFrom(index), extent
		if indices.Len() > 0 && indices.First > index {
			end = indices.First
		} else if indices.Len() > 0 {
			if p.Relays { // its tasks are out of order, so what follows one may have been read
				indices.End = min(indices.End, last/inner+1)
			}
			if err := f.load(side, f.nextSlab(side, indices)); err != nil {
				return rows, err
			}
			if end = f.windows[side].indices.End; f.windows[side].indices == own.Span {
				continue
			}
		}
		rows.End = min(rows.End, (rows.First/inner-index+end)*inner)
	}
	return rows, nil
}

// nextSlab is the current slab if that has the first of a run of indices, and otherwise as many of
// them as fit and make whole leaves.
func (f *factors) nextSlab(side int, run tensor.Span) tensor.Span {
	if current := f.windows[side].indices; run.First >= current.First && run.First < current.End {
		return current
	}
	if capacity, unit := f.part.Capacity(side), f.part.LeafIndices(f.part.FeedLabel(side)); run.Len() > capacity {
		if run.End = run.First + capacity; capacity >= unit {
			run.End -= run.End % unit
		}
	}
	return run
}

// CopySteps describes a copy between two arrays of one shape.
func CopySteps(to, from *tensor.Array) []kernel.Step {
	steps := make([]kernel.Step, len(from.Shape))
	for axis, extent := range from.Shape {
		steps[axis] = kernel.Step{Extent: extent, To: to.Stride(axis), From: from.Stride(axis)}
	}
	return steps
}
