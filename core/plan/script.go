package plan

import (
	"fmt"
	"slices"

	"vqtc/core/budget"
	"vqtc/core/ints"
	"vqtc/core/tensor"
)

// Script is one way to lay a chain out as stages. Scripts differ in which intermediates are ever
// whole, and never in what is summed in which order.
type Script struct {
	Stages []Stage
	// Rounds has the stages that run once, and then those for each shape of pass.
	Rounds []Round
	// Passes is nil if the output is made in one go.
	Passes *Passes
	// Arrays is the number of arrays that the stages name, and Slots that of their buffers.
	Arrays, Slots int
	// copied counts the consumer's copy of a slab.
	copied bool
}

// Round is some stages that run in turn, once for each of some passes.
type Round struct{ Stages, Passes tensor.Span }

// slots has an item for each, given the size of a stage's result.
func (s *Script) slots(bytes func(*Stage) int) budget.Census {
	census := slices.Repeat(budget.Census{{Name: "intermediate", Count: 1}}, s.Slots)
	copied := budget.Item{Name: "consumer's slab", Storage: budget.Declared, Count: 1}
	for i := range s.Stages {
		if stage := &s.Stages[i]; stage.Slot != Direct {
			census[stage.Slot].Bytes = max(census[stage.Slot].Bytes, bytes(stage))
			if stage.Output == s.Stages[len(s.Stages)-1].Output {
				census[stage.Slot].Name, copied.Bytes = "slab of the result", max(copied.Bytes, bytes(stage))
			}
		}
	}
	if s.copied {
		census = append(census, copied)
	}
	return census
}

// Kept lists what a rank holds throughout the stages, starting with the slots.
func (s *Script) Kept(rank int) budget.Census {
	return s.slots(func(stage *Stage) int { return stage.Result.LocalBytes(rank, stage.Ranks) })
}

// slotBytes is the most that a rank keeps.
func (s *Script) slotBytes() int {
	return s.slots(func(stage *Stage) int {
		return tensor.Volume(largestPart(&stage.Result, stage.Ranks)) * stage.DType().Bytes()
	}).Total()
}

// Runs is how often a stage runs.
func (s *Script) Runs(stage int) int {
	return s.Rounds[slices.IndexFunc(s.Rounds, func(r Round) bool { return stage < r.Stages.End })].Passes.Len()
}

// key tells the script from the einsum's others.
func (s *Script) key() string {
	key := ""
	if s.Passes != nil {
		key = fmt.Sprint(s.Passes.label, s.Passes.width, s.Rounds[0])
	}
	for _, stage := range s.Stages {
		key += fmt.Sprint(";", stage.Output)
		for _, feed := range stage.feeds {
			key += fmt.Sprint(",", feed.Input, feed.Axis)
		}
	}
	return key
}

// writer makes a script.
type writer struct {
	*Einsum
	*Script
	making making
	// arrays has the whole of each operand and result so far.
	arrays []term
	// holders has the array that is in each slot, or One if it is free.
	holders []Input
}

// script lays the chain out, in the given passes if they are not nil. It fails if that would not suit
// a single-pass stream. Unless it hoists them, each pass repeats the steps that lack its label too.
func (e *Einsum) script(passes *Passes, making making, hoists bool) (*Script, error) {
	w := writer{Einsum: e, Script: &Script{Passes: passes, copied: e.Options.StreamedOutput && e.Options.CopiedSlabs}, making: making, arrays: slices.Clone(e.terms)}
	w.arrays = append(w.arrays, make([]term, len(e.Steps))...)
	var once []Stage
	repeated := make([]bool, len(w.arrays))
	for operand := range e.terms {
		if repeated[operand] = passes != nil && passes.cuts(&w.arrays[operand]); repeated[operand] && !passes.views(&w.arrays[operand]) {
			once = append(once, w.realign(operand))
		}
	}
	var again []int
	for step, s := range e.Steps {
		result := len(e.terms) + step
		if repeated[result] = !hoists || slices.ContainsFunc(s.Inputs, func(input int) bool { return repeated[input] }); repeated[result] {
			again = append(again, step)
		} else {
			once = append(once, w.stageOf(step, w.arrays, e.outputTerm()))
		}
	}
	w.addRound(once, tensor.Span{End: 1}, passes == nil)
	if passes != nil {
		w.addPasses(again)
	}
	w.Arrays, w.Slots = len(w.arrays), max(w.Slots, len(w.holders))
	return w.Script, w.checkSinglePass()
}

// realign copies an operand to where the passes can take a view of it.
func (w *writer) realign(operand int) Stage {
	original := w.arrays[operand]
	copied := term{labels: distinct(original.labels, func(rune) bool { return true }), input: Input(len(w.arrays))}
	copied.layout = tensor.Layout{DType: original.layout.DType, Shape: extentsOf(copied.labels, original.labels, original.layout.Shape)}
	copied.layout.Placement = w.Passes.placement(slices.Index(copied.labels, w.Passes.label))
	copied.conjugate, original.conjugate = original.conjugate, false
	w.arrays = append(w.arrays, copied)
	w.arrays[operand] = copied
	return w.stage([]term{original}, copied, nil)
}

func (w *writer) addPasses(steps []int) {
	kept, out := w.holders, w.outputTerm()
	for _, passes := range w.Passes.alike() {
		arrays := slices.Clone(w.arrays)
		for operand := range w.terms {
			if w.Passes.cuts(&arrays[operand]) {
				arrays[operand] = w.Passes.slice(arrays[operand], passes.First)
			}
		}
		var stages []Stage
		for _, step := range steps {
			stages = append(stages, w.stageOf(step, arrays, w.Passes.sliceOutput(out, passes.First, w.Options.StreamedOutput)))
		}
		w.holders = slices.Clone(kept)
		w.addRound(stages, passes, !w.Options.StreamedOutput && w.Passes.viewsOutput(&out))
		w.Slots = max(w.Slots, len(w.holders))
	}
}

// stageOf makes a step's stage on some arrays, and adds its result to them.
func (w *writer) stageOf(step int, arrays []term, out term) Stage {
	s, number := w.Steps[step], len(w.terms)+step
	inputs := []term{arrays[s.Inputs[0]]}
	if len(s.Inputs) == 2 {
		inputs = append(inputs, arrays[s.Inputs[1]])
	}
	if step < len(w.Steps)-1 {
		out = term{labels: w.Terms[number].Labels, input: Input(number)}
		if out.layout = w.placed(out.labels, inputs); len(inputs) == 1 { // it is conjugated where it is multiplied
			out.conjugate, inputs[0].conjugate = inputs[0].conjugate, false
		}
	}
	arrays[number] = out
	stage := w.stage(inputs, out, s.Summed)
	if max(stage.Inputs[Left], stage.Inputs[Right]) >= Input(len(w.terms)) {
		stage.Symmetry = 0 // only operands can be one array
	}
	return stage
}

// placed lays an intermediate out. It keeps the splits of an input where it can, a stream's or the
// larger one's first. Otherwise it is replicated if it is small, and split along its longest axis if not.
func (w *writer) placed(labels []rune, inputs []term) tensor.Layout {
	const mostReplicated = 1 << 16
	first, second := inputs[0], inputs[len(inputs)-1]
	weight := func(t term) []int { return []int{ints.Bit(w.streams(t.input)), tensor.Volume(t.layout.Shape)} }
	if slices.Compare(weight(second), weight(first)) > 0 {
		first, second = second, first
	}
	l := tensor.Layout{DType: productType(inputs), Placement: tensor.Placement{Kind: tensor.Root}}
	l.Shape = extentsOf(labels, slices.Concat(first.labels, second.labels), slices.Concat(first.layout.Shape, second.layout.Shape))
	for _, t := range [...]term{first, second} {
		for _, split := range t.layout.Placement.Used() {
			extent := t.layout.Shape[split.Axis]
			split.Axis = slices.Index(labels, t.labels[split.Axis])
			if kept := l.Placement.Used(); split.Axis >= 0 && l.Shape[split.Axis] == extent && (len(kept) == 0 || kept[0].Axis != split.Axis) {
				l.Placement.Splits[len(kept)], l.Placement.Kind = split, l.Placement.Kind+1
			}
		}
		if l.Placement.Kind != tensor.Root {
			return l
		}
	}
	switch lead := &first.layout.Placement; {
	case lead.Kind == tensor.Root:
		l.Placement.Root = lead.Root
	case lead.Everywhere() && len(inputs) == 1 || tensor.Volume(l.Shape) <= mostReplicated:
		l.Placement.Kind = tensor.Verified
	default:
		l.Placement.Kind = tensor.SplitAxis
		l.Placement.Splits[0] = tensor.AxisSplit{Axis: slices.Index(l.Shape, slices.Max(l.Shape)), Parts: w.ranks}
	}
	return l
}

// addRound gives each result a slot, which is free again once it has been read. The last one needs
// none if it goes straight to the output.
func (w *writer) addRound(stages []Stage, passes tensor.Span, direct bool) {
	stages = w.feed(stages)

	kept := slices.Clone(w.holders) // what the first round leaves, every pass needs
	for i := range stages {
		stage := &stages[i]
		if i < len(stages)-1 || !direct {
			if stage.Slot = slices.Index(w.holders, One); stage.Slot < 0 {
				stage.Slot, w.holders = len(w.holders), append(w.holders, One)
			}
			w.holders[stage.Slot] = stage.Output
		}
		for slot, holder := range w.holders {
			if holder != One && stage.reads(holder) && !slices.Contains(kept, holder) {
				w.holders[slot] = One
			}
		}
	}
	first := len(w.Stages)
	w.Stages = append(w.Stages, stages...)
	w.Rounds = append(w.Rounds, Round{tensor.Span{First: first, End: len(w.Stages)}, passes})
}

// reads reports whether the stage, or one that makes slabs for it, reads an array.
func (s *Stage) reads(array Input) bool {
	return slices.Contains(s.Inputs[:], array) ||
		slices.ContainsFunc(s.feeds, func(f fed) bool { return f.Maker != nil && slices.Contains(f.Maker.Inputs[:], array) })
}
