package sim_test

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"unsafe"

	"vqtc/core"
	"vqtc/core/fault"
	"vqtc/core/ints"
	"vqtc/core/tensor"
)

// drawStreams turns some operands into streams, and perhaps the output.
func (d dice) drawStreams(e *einsum) {
	maxSlab := func(extent int) int { return ints.Bit(!d.oneIn(4)) * (extent/d.from(1, 24) + 1) }
	for i := range e.operands {
		o, options := &e.operands[i], &e.options.Operands[i]
		if e.sameArray && i == 1 {
			conjugate := options.Conjugate
			o.layout, *options = e.operands[0].layout, e.options.Operands[0]
			options.Conjugate = conjugate
		} else if len(o.labels) > 0 && !d.oneIn(3) {
			axis := d.IntN(len(o.labels))
			if d.oneIn(2) {
				axis = slices.Index(o.layout.Shape, slices.Max(o.layout.Shape))
			}
			o.layout.Placement = core.Placement{Kind: tensor.SplitAxis, Splits: [2]tensor.AxisSplit{d.split(o.layout.Shape, axis, e.ranks)}}
			options.Stream, options.SinglePass, options.MaxSlab = i+1, d.oneIn(2), maxSlab(o.layout.Shape[axis])
		}
	}
	if len(e.out.labels) > 0 && d.oneIn(3) {
		e.options.StreamedOutput, e.options.MaxSlab, e.options.CopiedSlabs = true, maxSlab(slices.Max(e.shapeOf(e.out.labels))), d.oneIn(2)
	}
}

var suggestedOrder = regexp.MustCompile(`order="(\w+)" would work`)

// planStreams follows the advice of each refusal of a single-pass stream.
func (e *einsum) planStreams(output core.Placement) error {
	err := e.makePlan(output)
	if err == nil || fault.From(err, 0).Code != fault.Unsupported {
		return err
	}
	if order := suggestedOrder.FindStringSubmatch(err.Error()); order != nil {
		e.options.Order = order[1]
		if err = e.makePlan(output); err == nil || suggestedOrder.MatchString(err.Error()) {
			return err
		}
	}
	for i := range e.options.Operands {
		e.options.Operands[i].SinglePass = false
	}
	return e.makePlan(output)
}

func (e *einsum) provided() bool {
	return slices.ContainsFunc(e.options.Operands, func(o core.OperandOptions) bool { return o.Stream > 0 })
}

// eachElement visits those of a slab, with their row-major places in the whole tensor.
func eachElement(l core.Layout, slab *core.Slab, visit func(lanes []float64, place int)) {
	along := l.Placement.Splits[0].Axis
	for element := range elements(slab.Shape) {
		offset, place, weight := 0, 0, 1
		for axis, extent := range slices.Backward(slab.Shape) {
			index := element % extent
			if offset += index * slab.Stride(axis); axis == along {
				index += slab.First
			}
			element, place, weight = element/extent, place+index*weight, weight*l.Shape[axis]
		}
		visit(unsafe.Slice((*float64)(unsafe.Add(slab.Data, offset)), slab.DType.Lanes()), place)
	}
}

// streams is one rank's provider and consumer. They keep the first broken promise.
type streams struct {
	*einsum
	rank int
	// next is the first index that a single pass may still ask for, and lent the latest slab, by stream.
	next      map[int]int
	lent      map[int][]float64
	delivered []tensor.Span
	calls     int
	broken    error
}

func (s *streams) require(holds bool, slab *core.Slab, what string) {
	if !holds && s.broken == nil {
		s.broken = fmt.Errorf("the slab %v of stream %d with the shape %v %s", slab.Span, slab.Stream, slab.Shape, what)
	}
}

func (s *streams) checkSlab(slab *core.Slab, l core.Layout, maxSlab int, owned bool) {
	shape, axis := slices.Clone(l.Shape), l.Placement.Splits[0].Axis
	shape[axis] = slab.Len()
	s.require(slices.Equal(slab.Shape, shape) && slab.Len() > 0, slab, "is misshapen")
	s.require(maxSlab == 0 || slab.Len() <= maxSlab, slab, "is too long")
	indexes, holds := localIndexes(l, s.rank)
	for index := slab.First; index < slab.End; index++ {
		s.require(holds && (!owned || slices.Contains(indexes[axis], index)), slab, "belongs to another rank")
	}
}

func (s *streams) provide(slab *core.Slab) {
	o, options := &s.operands[slab.Stream-1], s.options.Operands[slab.Stream-1]
	s.checkSlab(slab, o.layout, options.MaxSlab, true)
	s.require(!options.SinglePass || slab.First >= s.next[slab.Stream], slab, "has been passed")
	s.next[slab.Stream] = slab.End
	for lane := range s.lent[slab.Stream] {
		s.lent[slab.Stream][lane] = math.NaN()
	}
	if s.seed>>slab.Stream&1 == 0 { // it is lent, in column-major order
		s.lent[slab.Stream] = make([]float64, elements(slab.Shape)*slab.DType.Lanes())
		slab.Data, slab.Strides = unsafe.Pointer(&s.lent[slab.Stream][0]), nil
		for axis := range slab.Shape {
			slab.Strides = append(slab.Strides, elements(slab.Shape[:axis]))
		}
	}
	eachElement(o.layout, slab, func(lanes []float64, place int) {
		copy(lanes, []float64{real(o.valueAt(place)), imag(o.valueAt(place))})
	})
}

func (s *streams) consume(slab *core.Slab) {
	s.checkSlab(slab, s.out.layout, s.options.MaxSlab, s.ownedOutput)
	eachElement(s.out.layout, slab, func(lanes []float64, place int) {
		want := s.resultAt(place, 0)
		s.require(slices.EqualFunc(lanes, []float64{real(want), imag(want)}[:len(lanes)], sameBits), slab, "has wrong bits")
	})
	s.delivered = append(s.delivered, slab.Span)
}

// attach gives a run the callbacks, each of which ends with the call's hook.
func (s *streams) attach(h *host, c *call, options *core.RunOptions) {
	s.next, s.lent = map[int]int{}, map[int][]float64{}
	hooked := func(serve func(*core.Slab)) func(*core.Slab) error {
		return func(slab *core.Slab) error {
			serve(slab)
			if s.calls++; c.onSlab != nil {
				return c.onSlab(h, s.calls)
			}
			return nil
		}
	}
	options.Provide, options.Consume = hooked(s.provide), hooked(s.consume)
}

// checkDeliveries requires that no index was delivered twice and, after a success, none left out.
func (c *call) checkDeliveries(succeeded bool) error {
	if c.einsum == nil || !c.einsum.options.StreamedOutput {
		return nil
	}
	out := c.einsum.out.layout
	counts := make([]int, out.Shape[out.Placement.Splits[0].Axis])
	for _, e := range c.endings {
		for _, span := range e.streams.delivered {
			for index := span.First; index < span.End; index++ {
				counts[index]++
			}
		}
	}
	if slices.ContainsFunc(counts, func(count int) bool { return count > 1 || succeeded && count == 0 && elements(out.Shape) > 0 }) {
		return fmt.Errorf("the output's indices were delivered %v times", counts)
	}
	return nil
}

// failingSlab has one of a rank's providers or its consumer fail, and reports whether there was any.
func (t *trial) failingSlab() bool {
	index, culprit := t.IntN(len(t.calls)), t.anyHost()
	calls := t.calm.calls[index].endings[culprit.id].streams.calls
	if calls == 0 {
		return false
	}
	fatal := t.from(1, calls)
	t.struck, t.mayFail, t.mustFail = true, []fault.Code{fault.Provider}, true
	t.calls[index].onSlab = func(h *host, call int) error {
		if h == culprit && call == fatal {
			return errHost
		}
		return nil
	}
	return true
}
