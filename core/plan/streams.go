package plan

import (
	"slices"

	"vqtc/core/fault"
	"vqtc/core/tensor"
)

// Provided reports whether some operand is a stream.
func (e *Einsum) Provided() bool {
	return slices.ContainsFunc(e.Options.Operands, func(o OperandOptions) bool { return o.Stream > 0 })
}

func (e *Einsum) streams(input Input) bool {
	return input >= 0 && e.Options.Operand(int(input)).Stream > 0
}

func (e *Einsum) checkStreams() error {
	o := &e.Options
	switch {
	case o.Operands != nil && len(o.Operands) != len(e.Operands):
		return fault.New(fault.Argument, "there are options for %d operands, but %d operands", len(o.Operands), len(e.Operands))
	case o.StreamedOutput && e.Output.Placement.Kind != tensor.SplitAxis:
		return fault.New(fault.Argument, "a streamed output must be split along one axis, that of its slabs")
	case o.MaxSlab < 0:
		return fault.New(fault.Argument, "max_slab must be positive, but is %d", o.MaxSlab)
	}
	for i, operand := range o.Operands {
		first := slices.IndexFunc(o.Operands, func(other OperandOptions) bool { return other.Stream == operand.Stream })
		switch twin := o.Operands[first]; {
		case operand.Stream < 0 || operand.MaxSlab < 0:
			return fault.New(fault.Argument, "the stream and max_slab of operand %d must not be negative, but are %d and %d", i, operand.Stream, operand.MaxSlab)
		case operand.Stream == 0:
		case e.Operands[i].Placement.Kind != tensor.SplitAxis:
			return fault.New(fault.Argument, "operand %d is a stream, so it must be split along one axis, that of its slabs", i)
		case twin.SinglePass != operand.SinglePass || twin.MaxSlab != operand.MaxSlab ||
			!slices.Equal(LayoutManifest(nil, "", e.Operands[i]), LayoutManifest(nil, "", e.Operands[first])):
			return fault.New(fault.Argument, "operands %d and %d are one stream, so they must have the same layout and options", first, i)
		}
	}
	if !e.Provided() {
		return nil
	}
	_, err := e.scripts(e.fewestPasses())
	return err
}

// checkSinglePass refuses a script that would ask a single-pass stream for an index twice.
func (w *writer) checkSinglePass() error {
	readers := map[int]int{} // by stream, the round that reads it
	for round, r := range w.Rounds {
		for i := r.Stages.First; i < r.Stages.End; i++ {
			stage := &w.Stages[i]
			for _, f := range stage.feeds {
				if !f.Once || f.Maker != nil {
					continue
				}
				stream := w.Options.Operand(int(f.Input)).Stream
				earlier, read := readers[stream]
				repeats := r.Sliced && w.Passes.count() > 1 && !slices.Contains(w.Passes.axes(&w.terms[f.Input]), f.Axis)
				if readers[stream] = round; read && (earlier == round || !r.Sliced || !w.Rounds[earlier].Sliced) || repeats {
					return singlePassRefusal(f.Input, "it is needed more than once")
				}
				if err := w.checkOrderOfReading(stage, f); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (w *writer) checkOrderOfReading(stage *Stage, f fed) error {
	label, other := stage.FeedLabel(f.side), stage.FeedLabel(1-f.side)
	switch {
	case label == Broadcast:
	case other != Broadcast && other != label && (stage.Tensors[1-f.side].Feed.Once || label >= stage.Free && other < stage.Free):
		return singlePassRefusal(f.Input, "it is multiplied by a stream whose slabs are along a different label")
	case label >= stage.Free && !stage.outermost(label):
		return fault.New(fault.Unsupported, "operand %d is a single-pass stream along %s, which is not the outermost of its sum; "+
			"order=%q would work, as would a replayable stream", f.Input, labelText(stage.Labels[label].Name), w.orderForStreams())
	case len(stage.grids(false)) == 0:
		return singlePassRefusal(f.Input, "it is split unlike the single-pass stream that it is multiplied by, or is a dealt diagonal")
	}
	return nil
}

func singlePassRefusal(operand Input, why string) error {
	return fault.New(fault.Unsupported, "operand %d is a single-pass stream, but %s; make it replayable", operand, why)
}

// orderForStreams is the present order with the streams' labels in front, single-pass ones first.
func (e *Einsum) orderForStreams() string {
	var labels []rune
	for _, singlePass := range [...]bool{true, false} {
		for i, o := range e.Options.Operands {
			if o.Stream > 0 && o.SinglePass == singlePass {
				labels = append(labels, e.terms[i].labels[e.Operands[i].Placement.Splits[0].Axis])
			}
		}
	}
	for _, step := range e.Steps {
		labels = append(labels, step.Summed...)
	}
	return string(distinct(labels, func(label rune) bool { return !slices.Contains(e.builder.output, label) }))
}
