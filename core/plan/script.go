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
	// Rounds has the stages that run once, then those for each shape of pass, and any that follow those.
	Rounds []Round
	// Passes is nil if every result is made in one go.
	Passes *Passes
	// Assembled is the intermediate that the passes make, or nil if they make the output.
	Assembled *Made
	// Arrays is the number of arrays that the stages name, and Slots that of their buffers.
	Arrays, Slots int
	// copied counts the consumer's copy of a slab.
	copied bool
}

// Round is some stages that run in turn: once or, if it is sliced, for each of some passes.
type Round struct {
	Stages, Passes tensor.Span
	Sliced         bool
}

// slots has an item for each, given the size of a rank's part of a layout.
func (s *Script) slots(bytes func(l *tensor.Layout, ranks int) int) budget.Census {
	census := slices.Repeat(budget.Census{{Name: "intermediate", Count: 1}}, s.Slots)
	copied, last := budget.Item{Name: "consumer's slab", Storage: budget.Declared, Count: 1}, &s.Stages[len(s.Stages)-1]
	hold := func(p *Made) {
		if p == nil || p.Slot == Direct {
			return
		}
		slot, size := &census[p.Slot], bytes(&p.Result, last.Ranks)
		if slot.Bytes = max(slot.Bytes, size); p.Output == last.Output {
			slot.Name, copied.Bytes = "slab of the result", max(copied.Bytes, size)
		}
	}
	for i := range s.Stages {
		hold(&s.Stages[i].Made)
	}
	if hold(s.Assembled); s.copied {
		census = append(census, copied)
	}
	return census
}

// Kept lists what a rank holds throughout the stages, starting with the slots.
func (s *Script) Kept(rank int) budget.Census {
	return s.slots(func(l *tensor.Layout, ranks int) int { return l.LocalBytes(rank, ranks) })
}

// slotBytes is the most that a rank keeps.
func (s *Script) slotBytes() int {
	return s.slots(func(l *tensor.Layout, ranks int) int { return tensor.Volume(largestPart(l, ranks)) * l.DType.Bytes() }).Total()
}

// Runs is how often a stage runs.
func (s *Script) Runs(stage int) int {
	return s.Rounds[slices.IndexFunc(s.Rounds, func(r Round) bool { return stage < r.Stages.End })].Passes.Len()
}

// key tells the script from the einsum's others.
func (s *Script) key() string {
	key := ""
	if s.Passes != nil {
		key = fmt.Sprint(s.Passes.whole.input, s.Passes.label, s.Passes.width, s.Rounds[0])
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
	var before []Stage
	var again, after []int
	repeated := make([]bool, len(w.arrays))
	for operand := range e.terms {
		if repeated[operand] = passes.cover(e.Terms[operand].of) && passes.cuts(&w.arrays[operand]); repeated[operand] && !passes.views(&w.arrays[operand]) {
			before = append(before, w.realign(operand))
		}
	}
	for step, s := range e.Steps {
		switch result := len(e.terms) + step; {
		case !passes.cover(e.Terms[result].of):
			after = append(after, step)
		case !hoists || slices.ContainsFunc(s.Inputs, func(input int) bool { return repeated[input] }):
			again, repeated[result] = append(again, step), true
		default:
			before = append(before, w.stageOf(step, w.arrays, e.outputTerm()))
		}
	}
	if passes != nil {
		w.addRound(before, Round{Passes: tensor.Span{End: 1}}, false)
		w.addPasses(again, after != nil)
	}
	if after != nil {
		w.addRound(w.stagesOf(after, w.arrays, e.outputTerm()), Round{Passes: tensor.Span{End: 1}}, true)
	}
	w.Arrays = len(w.arrays)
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

// addPasses leaves only what the passes assemble in a slot, unless that is the output.
func (w *writer) addPasses(steps []int, assembles bool) {
	whole := w.Passes.whole
	if assembles {
		w.Assembled, w.arrays[whole.input] = &Made{whole.layout, whole.input, w.takeSlot(whole.input)}, whole
	}
	kept := w.holders
	for _, passes := range w.Passes.alike() {
		arrays := slices.Clone(w.arrays)
		for operand := range w.terms {
			if w.Passes.cover(w.Terms[operand].of) && w.Passes.cuts(&arrays[operand]) {
				arrays[operand] = w.Passes.slice(arrays[operand], passes.First)
			}
		}
		stages := w.stagesOf(steps, arrays, w.Passes.sliceWhole(passes.First, w.Options.StreamedOutput))
		w.holders = slices.Clone(kept)
		w.addRound(stages, Round{Passes: passes, Sliced: true}, !w.Options.StreamedOutput && w.Passes.viewsWhole())
	}
	if w.holders = slices.Repeat([]Input{One}, w.Slots); assembles {
		w.holders[w.Assembled.Slot] = whole.input
	}
}

func (w *writer) stagesOf(steps []int, arrays []term, out term) (stages []Stage) {
	for _, step := range steps {
		stages = append(stages, w.stageOf(step, arrays, out))
	}
	return stages
}

// resultOf adds a step's result to some arrays, and gives its inputs too. It is placed where it suits
// them, unless it is the given one.
func (e *Einsum) resultOf(step int, arrays []term, given term) (inputs []term, result term) {
	number := len(e.terms) + step
	for _, input := range e.Steps[step].Inputs {
		inputs = append(inputs, arrays[input])
	}
	if result = given; given.input != Input(number) {
		result = term{labels: e.Terms[number].Labels, layout: e.placed(e.Terms[number].Labels, inputs), input: Input(number)}
		if len(inputs) == 1 { // it is conjugated where it is multiplied
			result.conjugate, inputs[0].conjugate = inputs[0].conjugate, false
		}
	}
	arrays[number] = result
	return inputs, result
}

func (w *writer) stageOf(step int, arrays []term, given term) Stage {
	inputs, result := w.resultOf(step, arrays, given)
	stage := w.stage(inputs, result, w.Steps[step].Summed)
	if max(stage.Inputs[Left], stage.Inputs[Right]) >= Input(len(w.terms)) {
		stage.Symmetry = 0 // only operands can be one array
	}
	return stage
}

// addRound gives each result a slot, which is free again once it has been read. The last one needs
// none if it goes straight to the output.
func (w *writer) addRound(stages []Stage, round Round, direct bool) {
	stages = w.feed(stages)
	kept := slices.Clone(w.holders[:len(w.holders)*ints.Bit(round.Sliced)]) // every pass needs them
	for i := range stages {
		stage := &stages[i]
		if i < len(stages)-1 || !direct {
			stage.Slot = w.takeSlot(stage.Output)
		}
		for slot, holder := range w.holders {
			if holder != One && stage.reads(holder) && !slices.Contains(kept, holder) {
				w.holders[slot] = One
			}
		}
	}
	round.Stages = tensor.Span{First: len(w.Stages), End: len(w.Stages) + len(stages)}
	w.Stages, w.Rounds = append(w.Stages, stages...), append(w.Rounds, round)
}

func (w *writer) takeSlot(array Input) int {
	slot := slices.Index(w.holders, One)
	if slot < 0 {
		slot, w.holders = len(w.holders), append(w.holders, One)
	}
	w.holders[slot], w.Slots = array, max(w.Slots, slot+1)
	return slot
}

// reads reports whether the stage, or one that makes slabs for it, reads an array.
func (s *Stage) reads(array Input) bool {
	return slices.Contains(s.Inputs[:], array) ||
		slices.ContainsFunc(s.feeds, func(f fed) bool { return f.Maker != nil && slices.Contains(f.Maker.Inputs[:], array) })
}
