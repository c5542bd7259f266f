package core

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"reflect"
	"sort"
	"strconv"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"vqtc/core/budget"
	"vqtc/core/fault"
	"vqtc/core/ints"
	"vqtc/core/plan"
	"vqtc/core/tensor"
)

// The types that describe tensors.
type (
	Array          = tensor.Array
	Layout         = tensor.Layout
	Placement      = tensor.Placement
	EinsumOptions  = plan.Options
	OperandOptions = plan.OperandOptions
)

// Plan is an einsum on given layouts. It needs no context or data, and threads may share it.
type Plan struct {
	einsum     *plan.Einsum
	subscripts string
	ranks      int
	programs   func() []plan.Program
	// alone is what a serial context knows of the programs, which any number of them may share.
	alone func() *admission
}

// NewPlan checks an einsum on that many ranks.
func NewPlan(subscripts string, operands []Layout, output Placement, ranks int, options EinsumOptions) (*Plan, error) {
	einsum, err := plan.NewEinsum(subscripts, operands, output, ranks, options)
	if err != nil {
		return nil, err
	}
	p := &Plan{einsum: einsum, subscripts: subscripts, ranks: ranks, programs: sync.OnceValue(einsum.Programs)}
	p.alone = sync.OnceValue(func() *admission { return alone.programAdmission(0, p) })
	return p, nil
}

var recentPlans, _ = lru.New[string, *Plan](cacheSize) // fails only for size 0

// CachedPlan is NewPlan, but for one that the process has made lately.
func CachedPlan(subscripts string, operands []Layout, output Placement, ranks int, options EinsumOptions) (p *Plan, err error) {
	key := planKey(subscripts, operands, output, ranks, &options)
	if p, known := recentPlans.Get(key); known {
		return p, nil
	}
	if p, err = NewPlan(subscripts, operands, output, ranks, options); err == nil {
		recentPlans.Add(key, p)
	}
	return p, err
}

func planKey(subscripts string, operands []Layout, output Placement, ranks int, options *EinsumOptions) string {
	key := make([]byte, 0, 256)
	add := func(numbers ...int) {
		key = binary.AppendVarint(key, int64(len(numbers)))
		for _, number := range numbers {
			key = binary.AppendVarint(key, int64(number))
		}
	}
	place := func(p *Placement) {
		for _, s := range p.Splits {
			add(int(p.Kind), p.Root, s.Axis, int(s.Label), s.Parts, s.Block, s.Source)
			add(s.Sizes...)
		}
	}
	add(ranks, len(operands), len(subscripts))
	for i := range operands {
		add(int(operands[i].DType))
		add(operands[i].Shape...)
		place(&operands[i].Placement)
	}
	place(&output)
	if key = append(key, subscripts...); !reflect.ValueOf(options).Elem().IsZero() {
		key = fmt.Appendf(key, "%q %q %v", options.Order, options.Path, *options)
	}
	return string(key)
}

// Output is the layout of the result.
func (p *Plan) Output() Layout { return p.einsum.Output }

// Path lists the pairs that are contracted, in the form of the option.
func (p *Plan) Path() string { return p.einsum.Path }

func (p *Plan) leanest() *plan.Program { return &p.programs()[len(p.programs())-1] }

// outputBytes is the size of a rank's part of the result, unless that is streamed.
func (p *Plan) outputBytes(rank int) int {
	return p.einsum.Output.LocalBytes(rank, p.ranks) * ints.Bit(!p.einsum.Options.StreamedOutput)
}

// Question asks a plan what one rank needs and does.
type Question struct {
	// Rank is -1 for the one that needs most.
	Rank int
	// MemoryLimit is every rank's; zero for none. Threads is by default 1.
	MemoryLimit, Threads, HeldBytes int
	NewOutput, SameArray            bool
}

// Census answers a question. If the limit does not fit, it describes the leanest schedule.
type Census struct {
	Rank                          int
	RequiredBytes, PreferredBytes int
	Fits                          bool
	CensusBytes                   int
	SentBytes, ReceivedBytes      int
	// OperandBytes is the rank's own parts, which no cap counts.
	OperandBytes  int
	Flops         float64
	Route, Census string
}

// beside lists what a rank holds beside a program.
func (p *Plan) beside(q Question, rank int) budget.Census {
	census := budget.Census{{Name: "held by the caller", Storage: budget.Declared, Count: 1, Bytes: q.HeldBytes}}
	if q.NewOutput {
		census = append(census, budget.Item{Name: "result", Storage: budget.Declared, Count: 1, Bytes: p.outputBytes(rank)})
	} else if p.einsum.Provided() {
		census = append(census, stagedItem(p.outputBytes(rank)))
	}
	return census
}

func (p *Plan) required(q Question, rank int) int {
	return p.leanest().Bytes(rank, 1) + p.beside(q, rank).Total()
}

// neediest is the rank that needs the most, and how much.
func (p *Plan) neediest(q Question) (neediest, most int) {
	for rank := range p.ranks {
		if bytes := p.required(q, rank); bytes > most {
			neediest, most = rank, bytes
		}
	}
	return neediest, most
}

// fastest is the first program that fits a limit on every rank.
func (p *Plan) fastest(q Question, limit int) *plan.Program {
	var crowded uint64
	for rank := 0; rank < p.ranks && limit < math.MaxInt; rank++ {
		crowded |= plan.Crowded(p.programs(), rank, q.Threads, limit-p.beside(q, rank).Total())
	}
	for i := range len(p.programs()) - 1 {
		program := &p.programs()[i]
		fits := (q.SameArray || program.Mirrored() == nil) && crowded>>i&1 == 0
		for rank := 0; rank < p.ranks && fits && limit < math.MaxInt; rank++ {
			fits = program.Bytes(rank, 1)+p.beside(q, rank).Total() <= limit
		}
		if fits {
			return program
		}
	}
	return p.leanest()
}

func (q *Question) check(p *Plan) error {
	if q.Rank < -1 || q.Rank >= p.ranks {
		return fault.New(fault.Argument, "there is no rank %d among %d", q.Rank, p.ranks)
	}
	q.Threads = cmp.Or(q.Threads, 1)
	return checkResources(q.MemoryLimit, q.Threads, q.HeldBytes)
}

// Census says what a rank needs and does when every rank has the same limit.
func (p *Plan) Census(q Question) (Census, error) {
	if err := q.check(p); err != nil {
		return Census{}, err
	}
	c, limit := Census{Rank: q.Rank, Fits: true}, cmp.Or(q.MemoryLimit, math.MaxInt)
	if q.Rank < 0 || q.MemoryLimit > 0 {
		neediest, most := p.neediest(q)
		if c.Fits = most <= limit; q.Rank < 0 {
			c.Rank = neediest
		}
	}
	program, beside := p.leanest(), p.beside(q, c.Rank)
	if c.Fits {
		program = p.fastest(q, limit)
	}
	c.RequiredBytes = p.required(q, c.Rank)
	c.PreferredBytes = max(c.RequiredBytes, p.fastest(q, math.MaxInt).PreferredBytes(c.Rank, q.Threads)+beside.Total())
	beside = append(program.Kept(c.Rank), beside...)
	for _, schedule := range program.Schedules {
		part := schedule.Part(c.Rank)
		if census, _ := fitThreads(part, new(part.Sizes()), q.Threads, 0, limit-beside.Total()); census.Total()+beside.Total() > c.CensusBytes {
			c.CensusBytes, c.Census = census.Total()+beside.Total(), beside.String()+census.String()
		}
	}
	for i := range p.einsum.Operands {
		if (i != 1 || !q.SameArray) && p.einsum.Options.Operand(i).Stream == 0 {
			c.OperandBytes += p.einsum.Operands[i].LocalBytes(c.Rank, p.ranks)
		}
	}
	traffic := program.Traffic(c.Rank)
	c.Route, c.Flops = program.String(), traffic.Flops
	c.SentBytes, c.ReceivedBytes = int(min(traffic.Sent, 1<<62)), int(min(traffic.Received, 1<<62))
	return c, nil
}

// FewestRanks is the smallest number of ranks on which the question's limit fits, with each split
// of the layouts spread evenly over them. More ranks can need more, so every number up to 64 is
// tried. Above that it bisects, and never passes over the plan's own number.
func (p *Plan) FewestRanks(q Question) (int, error) {
	q.Rank = 0
	if err := q.check(p); err != nil {
		return 0, err
	}
	limit, least := cmp.Or(q.MemoryLimit, math.MaxInt), math.MaxInt
	fits := func(ranks int) bool {
		spread, err := p.spreadOver(ranks)
		if err != nil {
			return false
		}
		// With even splits, the ends of the grid and the root are the ranks that differ.
		most := 0
		for _, rank := range [...]int{0, ranks / 2, ranks - 1, spread.einsum.Output.Placement.Root} {
			most = max(most, spread.required(q, rank))
		}
		least = min(least, most)
		return most <= limit
	}
	const everyUpTo = 64
	for ranks := 1; ranks <= everyUpTo; ranks++ {
		if fits(ranks) {
			return ranks, nil
		}
	}
	for tooFew := everyUpTo; tooFew < plan.MaxRanks; {
		ranks, before := min(2*tooFew, plan.MaxRanks), least
		if tooFew < p.ranks {
			ranks = min(ranks, p.ranks)
		}
		if fits(ranks) {
			return tooFew + 1 + sort.Search(ranks-tooFew-1, func(more int) bool { return fits(tooFew + 1 + more) }), nil
		}
		if tooFew = ranks; ranks > p.ranks && least > before-before/16 {
			break // what is left does not divide among the ranks
		}
	}
	return 0, refusal("no number of ranks fits the limit, since the neediest would still need "+
		strconv.Itoa(least)+" bytes; split the output or raise the limit", least, limit)
}

func (p *Plan) spreadOver(ranks int) (*Plan, error) {
	even := func(placement Placement) Placement {
		placement.Root = min(placement.Root, ranks-1)
		parts := [2]int{ranks, 1}
		for side := 2; placement.Kind == tensor.Grid && side*side <= ranks; side++ {
			if ranks%side == 0 {
				parts = [2]int{ranks / side, side}
			}
		}
		for i := range placement.Splits {
			placement.Splits[i] = tensor.AxisSplit{Axis: placement.Splits[i].Axis, Parts: parts[i], Block: placement.Splits[i].Block}
		}
		return placement
	}
	var operands []Layout
	for _, layout := range p.einsum.Operands {
		layout.Placement = even(layout.Placement)
		operands = append(operands, layout)
	}
	return NewPlan(p.subscripts, operands, even(p.einsum.Output.Placement), ranks, p.einsum.Options)
}
