package plan

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"vqtc/core/ints"
	"vqtc/core/tensor"
)

// Program is how all ranks run an einsum: a script, and a schedule for each of its stages.
type Program struct {
	*Script
	Schedules []*Schedule

	seconds float64
	bytes   int
}

// secondsPerStage is an agreement and the start of a run.
const secondsPerStage = 30e-6

// Programs lists those worth running, the fastest first by the cost model. The last is the leanest,
// whose census is the least that is admitted.
func (e *Einsum) Programs() (programs []Program) {
	if e.Single != nil {
		script := &Script{Stages: []Stage{*e.Single}, Rounds: []Round{{Stages: tensor.Span{End: 1}, Passes: tensor.Span{End: 1}}}}
		for _, s := range e.Single.priced() {
			programs = append(programs, Program{Script: script, Schedules: []*Schedule{&s.Schedule}, seconds: s.seconds})
		}
		return programs
	}
	var all []Program
	for _, script := range e.allScripts() {
		all = append(all, script.programs()...)
	}
	slices.SortStableFunc(all, func(a, b Program) int { return cmp.Compare(a.seconds, b.seconds) })
	general := slices.DeleteFunc(slices.Clone(all), func(p Program) bool { return p.Mirrored() != nil })
	leanest := leanestOf(general)
	last, count := [2]int{math.MaxInt, math.MaxInt}, [2]int{}
	for _, p := range all {
		kind := ints.Bit(p.Mirrored() != nil)
		if p.seconds < leanest.seconds && p.bytes < min(last[0], last[kind])/4*3 && count[kind] < MaxCandidates/2 {
			programs, last[kind] = append(programs, p), p.bytes
			count[kind]++
		}
	}
	return append(programs, leanest)
}

// leanestOf gives up to twice the least memory where that saves much time: four times the speed is
// worth twice the bytes.
func leanestOf(programs []Program) Program {
	least := slices.MinFunc(programs, func(a, b Program) int { return cmp.Compare(a.bytes, b.bytes) }).bytes
	burden := func(p Program) float64 { return float64(p.bytes) * float64(p.bytes) * p.seconds }
	return slices.MinFunc(slices.DeleteFunc(programs, func(p Program) bool { return p.bytes/2 > least }),
		func(a, b Program) int { return cmp.Compare(burden(a), burden(b)) })
}

// fewestPasses is nil unless the output is streamed.
func (e *Einsum) fewestPasses() *Passes {
	if !e.Options.StreamedOutput {
		return nil
	}
	return e.passes(e.outputTerm(), e.builder.output[e.Output.Placement.Splits[0].Axis], cmp.Or(e.Options.MaxSlab, math.MaxInt))
}

// scripts lists the different ones that there are for some passes, or says why there is none.
func (e *Einsum) scripts(passes *Passes) (scripts []*Script, err error) {
	var keys []string
	for making := range makings {
		if making != none && len(e.Steps) == 1 {
			break
		}
		for _, hoists := range [...]bool{true, false} {
			script, refusal := e.script(passes, making, hoists)
			if refusal == nil && !slices.Contains(keys, script.key()) {
				scripts, keys = append(scripts, script), append(keys, script.key())
			} else if hoists {
				err = refusal
			}
			// An intermediate that lacks the passes' label may be too large to keep for them.
			if passes == nil || making == none || script.Rounds[0].Stages.Len() == 0 {
				break
			}
		}
	}
	if scripts != nil {
		return scripts, nil
	}
	return nil, err
}

// mostShapes bounds the planning of passes over many parts of unlike sizes.
const mostShapes = 32

// allScripts adds ever narrower passes, for as long as they leave much less to be held.
func (e *Einsum) allScripts() []*Script {
	first := e.fewestPasses()
	all, _ := e.scripts(first) // NewEinsum has seen that there is one
	held := func(scripts []*Script) (least int) {
		least = math.MaxInt
		for _, s := range scripts {
			least = min(least, s.heldBytes())
		}
		return least
	}
	whole := held(all)
	if first == nil && whole > smallBytes {
		// Only the label along which the least remains is tried.
		least := whole / 4 * 3
		for _, result := range e.worthPasses() {
			for axis, label := range result.labels {
				if result.layout.Shape[axis] < 2 {
					continue
				}
				thinnest, _ := e.scripts(e.passes(result, label, 1))
				if bytes := held(thinnest); bytes < least {
					first, least = e.passes(result, label, math.MaxInt), bytes/8*7
				}
			}
		}
	}
	for passes := first; passes != nil && passes.width > 1 && whole > smallBytes; {
		passes = e.passes(passes.whole, passes.label, ints.CeilDiv(passes.split.Largest(), passes.count()*(2+ints.Bit(passes.count() > 2))))
		if !e.Options.StreamedOutput && len(passes.alike()) > mostShapes {
			break
		}
		narrower, _ := e.scripts(passes)
		if bytes := held(narrower); bytes < whole/8*7 {
			all, whole = append(all, narrower...), bytes
		}
	}
	return all
}

// worthPasses lists the output, and the first intermediate that follows from the largest one and is
// far smaller.
func (e *Einsum) worthPasses() []term {
	arrays, out := append(slices.Clone(e.terms), make([]term, len(e.Steps))...), e.outputTerm()
	largest := len(e.terms)
	for step := range len(e.Steps) - 1 {
		if _, result := e.resultOf(step, arrays, out); tensor.Volume(result.layout.Shape) > tensor.Volume(arrays[largest].layout.Shape) {
			largest = int(result.input)
		}
	}
	for _, later := range arrays[largest : len(arrays)-1] {
		if e.Terms[largest].of&^e.Terms[later.input].of == 0 && 4*tensor.Volume(later.layout.Shape) < tensor.Volume(arrays[largest].layout.Shape) {
			return []term{out, later}
		}
	}
	return []term{out}
}

// heldBytes is about the least that a rank holds beside the engine's buffers.
func (s *Script) heldBytes() (bytes int) {
	for _, stage := range s.Stages {
		slabs := 0
		for _, f := range stage.feeds {
			slabs += f.indexBytes
		}
		bytes = max(bytes, slabs)
	}
	return bytes + s.slotBytes()
}

// programs lists the script's, from its fastest schedules to its leanest, with and without triangles.
func (s *Script) programs() (programs []Program) {
	lists, mirrors := make([][]priced, len(s.Stages)), false
	for i, stage := range s.Stages {
		samples := stage.sampleRanks()
		if lists[i] = stage.priced(); lists[i] == nil {
			return nil
		}
		for j := range lists[i] {
			lists[i][j].bytes, mirrors = lists[i][j].mostBytes(samples, 1), mirrors || lists[i][j].needsOneArray()
		}
	}
	slots := s.slotBytes()
	for triangles := range 1 + ints.Bit(mirrors) {
		for room := math.MaxInt; ; {
			p, most := Program{Script: s, seconds: float64(slots) / touchBytesPerSecond}, 0
			for i, list := range lists {
				fits := slices.IndexFunc(list, func(c priced) bool { return c.bytes <= room && (triangles == 1 || !c.needsOneArray()) })
				chosen := &list[(fits+len(list))%len(list)]
				p.Schedules, most = append(p.Schedules, &chosen.Schedule), max(most, chosen.bytes)
				p.seconds += float64(float64(s.Runs(i)) * (chosen.seconds + secondsPerStage))
			}
			p.bytes = slots + most
			if programs = append(programs, p); most > room {
				break
			}
			room = most / 4 * 3
		}
	}
	return programs
}

func (s *Schedule) needsOneArray() bool { return s.Triangular && s.Tensors[Left].Feed == nil }

// Mirrored lists the pairs of operands that must be one array, since only a triangle of their product is made.
func (p *Program) Mirrored() (pairs [][2]Input) {
	for i, s := range p.Schedules {
		if s.needsOneArray() {
			pairs = append(pairs, p.Stages[i].Inputs)
		}
	}
	return pairs
}

// Bytes is the least with which a rank runs on that many threads, without what the caller holds.
func (p *Program) Bytes(rank, threads int) int { return p.total(rank, threads, true) }

// PreferredBytes also gives the threads the workspaces that they like best.
func (p *Program) PreferredBytes(rank, threads int) int { return p.total(rank, threads, false) }

func (p *Program) total(rank, threads int, modest bool) (most int) {
	for _, s := range p.Schedules {
		most = max(most, s.total(rank, threads, modest))
	}
	return most + p.Kept(rank).Total()
}

// Traffic counts a rank's bytes and arithmetic.
func (p *Program) Traffic(rank int) (total Traffic) {
	for i, s := range p.Schedules {
		one, runs := s.Part(rank).Traffic(), float64(p.Runs(i))
		total = Traffic{total.Sent + one.Sent*runs, total.Received + one.Received*runs, total.Flops + one.Flops*runs}
	}
	return total
}

// Key tells the program from the einsum's others.
func (p *Program) Key() []byte {
	key := []byte(p.key())
	for _, s := range p.Schedules {
		key = append(key, s.Key()...)
	}
	return key
}

// String describes the stages that run once, and those of the first pass.
func (p *Program) String() string {
	var parts []string
	for _, r := range p.Rounds {
		for i := r.Stages.First; i < r.Stages.End && r.Passes.First == 0; i++ {
			text := p.Schedules[i].String()
			if len(p.Stages) > 1 {
				text = p.Stages[i].name + ": " + text
			}
			if r.Sliced && i == r.Stages.First {
				text = fmt.Sprintf("%d passes over %d of %s: %s", p.Passes.count(), p.Passes.width, termText([]rune{p.Passes.label}), text)
			}
			if r.Sliced && i == r.Stages.End-1 && p.Assembled != nil {
				text += ", which ends a pass"
			}
			parts = append(parts, text)
		}
	}
	return strings.Join(parts, "; then ")
}
