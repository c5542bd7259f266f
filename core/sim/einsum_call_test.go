package sim_test

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"unsafe"

	"vqtc/core"
	"vqtc/core/plan"
	"vqtc/core/tensor"
)

// ownedIndexes lists, by the header's definition, the indexes of an axis in one part of a split.
func ownedIndexes(s tensor.AxisSplit, extent, part int) (indexes []int) {
	split := operation{Rows: extent, Ranks: s.Parts, Owners: tensor.Block}
	if s.Sizes != nil {
		split.Owners, split.RowCounts = tensor.Counted, s.Sizes
	}
	if s.Block == 0 {
		return ownedRows(split, part)
	}
	for index := range extent {
		if (index/s.Block+s.Source)%s.Parts == part {
			indexes = append(indexes, index)
		}
	}
	return indexes
}

// localIndexes lists a rank's indexes along each axis.
func localIndexes(l core.Layout, rank int) (indexes [][]int, holds bool) {
	for _, extent := range l.Shape {
		indexes = append(indexes, ownedRows(operation{Rows: extent, Ranks: 1}, 0))
	}
	p, parts := l.Placement, []int(nil)
	switch p.Kind {
	case tensor.Root:
		return indexes, rank == p.Root
	case tensor.SplitAxis:
		parts = []int{rank}
	case tensor.Grid:
		parts = []int{rank / p.Splits[1].Parts, rank % p.Splits[1].Parts}
	}
	for i, part := range parts {
		s := p.Splits[i]
		if part >= s.Parts {
			return nil, false
		}
		indexes[s.Axis] = ownedIndexes(s, l.Shape[s.Axis], part)
	}
	return indexes, true
}

// part is a rank's part of a tensor, laid out somewhere in that rank's arena.
type part struct {
	array core.Array
	// lanes has each element's place in the arena, and places its row-major place in the tensor.
	lanes, places []int
	origin, end   int
}

// layOut orders the axes at random, with gaps and reversals, from a lane of the arena on.
func (d dice) layOut(l core.Layout, rank, start int) part {
	indexes, holds := localIndexes(l, rank)
	p := part{origin: start, end: start}
	if !holds {
		return p
	}
	p.array = core.Array{DType: l.DType, Shape: make([]int, len(indexes)), Strides: make([]int, len(indexes))}
	span, width, plain := 1, l.DType.Lanes(), d.oneIn(2)
	order := d.Perm(len(indexes))
	if plain {
		slices.SortFunc(order, func(a, b int) int { return b - a })
	}
	for _, axis := range order {
		extent := len(indexes[axis])
		if !plain && d.oneIn(3) {
			span++
		}
		p.array.Shape[axis], p.array.Strides[axis] = extent, span
		if !plain && d.oneIn(3) {
			p.array.Strides[axis], p.origin = -span, p.origin+max(extent-1, 0)*span*width
		}
		span *= max(extent, 1)
	}
	p.end, p.lanes, p.places = start+span*width+2, []int{p.origin}, []int{0}
	for axis, along := range indexes {
		lanes, places := make([]int, 0, len(p.lanes)*len(along)), make([]int, 0, len(p.lanes)*len(along))
		for outer := range p.lanes {
			for i, index := range along {
				lanes = append(lanes, p.lanes[outer]+i*p.array.Strides[axis]*width)
				places = append(places, p.places[outer]*l.Shape[axis]+index)
			}
		}
		p.lanes, p.places = lanes, places
	}
	return p
}

func (p *part) set(arena []float64, i int, value complex128) {
	copy(arena[p.lanes[i]:][:p.array.DType.Lanes()], []float64{real(value), imag(value)})
}

// memory is a rank's arrays before an einsum, with what the call must make of them.
type memory struct {
	operands             []part
	out                  part
	arena, before, after []float64
}

// memoryOf gives a rank an arena of its own for one run.
func (e *einsum) memoryOf(rank int) *memory {
	if e.memories[rank] == nil {
		e.memories[rank] = e.newMemory(rank)
	}
	m := *e.memories[rank]
	m.arena = slices.Clone(m.before)
	return &m
}

func (e *einsum) newMemory(rank int) *memory {
	d, parts, end := newDice(e.seed, uint64(rank)), []part{}, 2
	for side, o := range e.operands {
		if e.sameArray && side == 1 {
			parts = append(parts, parts[0])
			continue
		}
		parts = append(parts, d.layOut(o.layout, rank, end))
		end = parts[side].end
	}
	start := end
	if e.overlaps {
		start = d.IntN(end)
	}
	m := &memory{operands: parts}
	if !e.options.StreamedOutput {
		m.out = d.layOut(e.out.layout, rank, start)
	}
	m.arena = slices.Repeat([]float64{1e200}, max(end, m.out.end)+1)
	for i, place := range m.out.places {
		if m.out.set(m.arena, i, e.out.valueAt(place)); e.beta == 0 {
			m.out.set(m.arena, i, complex(math.NaN(), math.NaN()))
		}
	}
	for side, p := range parts {
		for i, place := range p.places {
			p.set(m.arena, i, e.operands[side].valueAt(place))
		}
	}

	m.before, m.after = m.arena, slices.Clone(m.arena)
	for i, place := range m.out.places {
		old := complex(m.arena[m.out.lanes[i]], 0)
		if e.out.layout.DType == tensor.Complex128 {
			old = complex(real(old), m.arena[m.out.lanes[i]+1])
		}
		m.out.set(m.after, i, e.resultAt(place, old))
	}
	return m
}

// resultAt is what an element of the output must become, by its row-major place.
func (e *einsum) resultAt(place int, old complex128) complex128 {
	var at position
	for axis, extent := range slices.Backward(e.out.layout.Shape) {
		at[e.out.labels[axis]], place = place%extent, place/extent
	}
	return e.update(e.sums.value(&at), old)
}

// commits reports whether the call writes to the caller's out while it can still fail.
func (e *einsum) commits() bool { return !e.newOutput && !e.provided() && !e.options.StreamedOutput }

func (p *part) in(arena []float64) core.Array {
	array := p.array
	if array.Shape != nil {
		array.Data = unsafe.Pointer(&arena[p.origin])
	}
	return array
}

func newEinsumCall(e *einsum) *call {
	return &call{einsum: e, endings: make([]ending, e.ranks)}
}

func (h *host) runEinsum(c *call, end *ending) error {
	e := c.einsum
	alpha, beta := e.alpha, e.beta
	options := core.RunOptions{Alpha: &alpha, Beta: &beta, MemoryLimit: e.limits[h.id], HeldBytes: e.heldBytes, NewOutput: e.newOutput}
	if c.poll != nil {
		options.Poll = func() error { return c.poll(h) }
	}
	end.memory, end.cap = e.memoryOf(h.id), core.NoCap
	end.streams = streams{einsum: e, rank: h.id}
	end.streams.attach(h, c, &options)
	if c.prepareRun != nil {
		if err := c.prepareRun(h, end.memory, &options); err != nil {
			return h.context.Decline(err)
		}
	}
	if options.MemoryLimit > 0 {
		end.cap = options.MemoryLimit
	}
	var operands []core.Array
	for _, p := range end.memory.operands {
		operands = append(operands, p.in(end.memory.arena))
	}
	out := end.memory.out.in(end.memory.arena)
	h.place(e, &out, operands)
	end.resultOnDevice = e.newOutput && out.Data != end.memory.out.in(end.memory.arena).Data
	var err error
	if end.report, err = h.context.Run(e.plan, operands, out, options); err == nil {
		end.report.Route, _ = end.report.Describe()
	}
	return err
}

// checkMemory requires the right bits after a success. After a failure, only the output's own
// elements may have changed, and those only if it is new or the error is fatal.
func (e *einsum) checkMemory(end *ending) error {
	m, want := end.memory, end.memory.after
	if end.err != nil {
		if want = slices.Clone(m.before); e.newOutput || end.fatal() {
			for _, lane := range m.out.lanes {
				copy(want[lane:], m.arena[lane:][:m.out.array.DType.Lanes()])
			}
		}
	}
	for lane := range want {
		if !sameBits(m.arena[lane], want[lane]) {
			return fmt.Errorf("wrong bits with the error %q: lane %d of its arena went from %v to %v, not %v",
				fmt.Sprint(end.err), lane, m.before[lane], m.arena[lane], want[lane])
		}
	}
	return nil
}

// checkCensus compares what a successful run did with what the plan said beforehand.
func (e *einsum) checkCensus(rank int, report core.Report) error {
	// A question has one limit for all ranks, and knows nothing of an overlap.
	if e.overlaps || slices.Min(e.limits) != slices.Max(e.limits) {
		return nil
	}
	census := e.census(rank, e.limits[rank])
	sameTraffic := census.SentBytes == report.SentBytes && census.ReceivedBytes == report.ReceivedBytes
	if census.CensusBytes != report.CensusBytes || !sameTraffic && !e.estimatesTraffic(census.Route) {
		return fmt.Errorf("it held, sent and received %d, %d and %d bytes, but the census was %d, %d and %d", report.CensusBytes,
			report.SentBytes, report.ReceivedBytes, census.CensusBytes, census.SentBytes, census.ReceivedBytes)
	}
	return nil
}

// estimatesTraffic reports whether the route computes one triangle, or goes in turns or rounds.
// The census counts the traffic of all other routes exactly.
func (e *einsum) estimatesTraffic(route string) bool {
	planned, err := plan.NewEinsum(e.subscripts(), e.layouts(), e.placement, e.ranks, e.options)
	return err == nil && slices.ContainsFunc(planned.Programs(), func(p plan.Program) bool {
		return p.String() == route && slices.ContainsFunc(p.Schedules, func(s *plan.Schedule) bool { return s.InTurn || s.Triangular || strings.Contains(route, "rounds") })
	})
}

var madeInSlabs = regexp.MustCompile(`->\w* in slabs`)

func (e *einsum) tally(seen map[string]int, route string) {
	for what, applies := range map[string]bool{
		"any": true, "one triangle": strings.Contains(route, "triangle"), "overlapping": e.overlaps,
		"in stages": strings.Contains(e.census(0, 0).Route, "then"), "on a grid": e.out.layout.Placement.Kind == tensor.Grid,
		"partials up the tree": strings.Contains(route, "partials"), "a chain": len(e.operands) > 2, "a stream": e.provided(),
		"a streamed output":        e.options.StreamedOutput,
		"a single pass":            slices.ContainsFunc(e.options.Operands, func(o core.OperandOptions) bool { return o.SinglePass }),
		"an intermediate in slabs": madeInSlabs.MatchString(route),
		"relayed leaves":           strings.Contains(route, "relaying"), "relayed in rounds": strings.Contains(route, "rounds"),
	} {
		if applies {
			seen["einsum: "+what]++
		}
	}
}
