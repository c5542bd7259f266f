package sparse

import (
	"cmp"
	"slices"
	"unsafe"

	"vqtc/core/budget"
	"vqtc/core/ints"
	"vqtc/core/kernel"
	"vqtc/core/tensor"
)

// slot is a tensor of a plan. One that the plan makes has its blocks one after another.
type slot struct {
	*Tensor
	made     bool
	offsets  []int // of the blocks, in elements
	elements int
	// start is an intermediate's place in the heap, and lastStage the one that reads it.
	start, lastStage int
}

func (s *slot) end() int { return s.start + budget.Aligned(s.elements*s.DType.Bytes()) }

// layOut places the blocks in the order in which they are written, so that a page is used while it
// is fresh. An intermediate takes the lowest room that no living one has.
func (p *planner) layOut() {
	for i, s := range p.stages {
		for _, side := range s.sides() {
			p.slots[s.terms[side].slot].lastStage = i
		}
	}
	var living []*slot
	var tiles tileArray
	for i, s := range p.stages {
		made := &p.slots[s.terms[out].slot]
		if !made.made {
			continue
		}
		made.offsets = table[int](p.Allowance, made.Len())
		for block := range made.offsets {
			made.offsets[block] = -1
		}
		for _, c := range s.cells {
			if made.offsets[c.block] < 0 {
				made.offsets[c.block], made.elements = made.elements, made.elements+made.blockBytes(int(c.block), &tiles)/made.DType.Bytes()
			}
		}
		if made == &p.slots[p.result] {
			break
		}
		living = slices.DeleteFunc(living, func(other *slot) bool { return other.lastStage < i })
		slices.SortFunc(living, func(a, b *slot) int { return cmp.Compare(a.start, b.start) })
		for _, other := range living {
			if made.end() > other.start {
				made.start = max(made.start, other.end())
			}
		}
		living, p.heapBytes = append(living, made), max(p.heapBytes, made.end())
	}
}

// Resources are what a rank may vary, without telling the others, to fit its cap.
type Resources struct{ Threads, Window, Replies int }

// The items of a census.
const (
	itemResult = iota
	itemHeap
	itemWorkspace
	itemWindow
	itemReplies
	itemRequests
)

func (p *Plan) most(figure func(*stage) int) (most int) {
	for _, s := range p.stages {
		most = max(most, figure(s))
	}
	return most
}

// Leanest is the least with which the plan runs.
func (p *Plan) Leanest() Resources {
	return Resources{min(p.most((*stage).threads), 1), p.most(func(s *stage) int { return s.leastWindow }), 1}
}

// Fastest is what the plan can use on that many threads.
func (p *Plan) Fastest(threads int) Resources {
	const replies = 4
	return Resources{min(p.most((*stage).threads), threads), p.most((*stage).preferredWindow), replies}
}

// Within adds to the leanest resources what that many spare bytes allow: threads first, which gain most.
func (p *Plan) Within(threads, spare int) Resources {
	r, fastest := p.Leanest(), p.Fastest(threads)
	grow := func(count *int, most, bytesEach int) {
		more := min(most-*count, spare/max(bytesEach, 1))
		*count, spare = *count+more, spare-more*bytesEach
	}
	grow(&r.Threads, fastest.Threads, budget.Aligned(p.most((*stage).workspaceBytes))+p.most((*stage).workerBytes))
	reply := budget.Aligned(p.most(func(s *stage) int { return s.replyBytes }))
	grow(&r.Replies, 2, reply)
	lines := r.Window / budget.Alignment
	grow(&lines, fastest.Window/budget.Alignment, budget.Alignment)
	r.Window = lines * budget.Alignment
	grow(&r.Replies, fastest.Replies, reply)
	return r
}

// Census lists all that a run holds, with a new result of that type.
func (p *Plan) Census(r Resources, dtype tensor.DType) budget.Census {
	tables, result := p.most(func(s *stage) int { return s.fetcherBytes() + s.flatBytes() }), &p.slots[p.result]
	for _, s := range p.slots {
		tables += bytesOf(s.offsets)
	}
	return budget.Census{
		itemResult:    {Name: "result", Storage: budget.Output, Count: 1, Bytes: result.elements * dtype.Bytes()},
		itemHeap:      {Name: "intermediates", Count: 1, Bytes: p.heapBytes},
		itemWorkspace: {Name: "workspace", Count: r.Threads, Bytes: p.most((*stage).workspaceBytes)},
		itemWindow:    {Name: "window of other ranks' blocks", Count: 1, Bytes: r.Window},
		itemReplies:   {Name: "blocks being sent", Count: r.Replies, Bytes: p.most(func(s *stage) int { return s.replyBytes })},
		itemRequests:  {Name: "requests for blocks", Count: p.most(func(s *stage) int { return callsPerServer*len(s.servers) + len(s.clients) }), Bytes: requestBytes},
		{Name: "thread tables", Storage: budget.Declared, Count: r.Threads, Bytes: p.most((*stage).workerBytes)},
		{Name: "addresses of blocks", Storage: budget.Declared, Count: 1, Bytes: tables},
	}
}

// ResultElements is the size of this rank's part of a new result.
func (p *Plan) ResultElements() int { return p.slots[p.result].elements }

// Traffic is the bytes that this rank sends and receives if no piece is fetched twice.
func (p *Plan) Traffic() (sent, received int) {
	for _, s := range p.stages {
		sent, received = sent+s.suppliedBytes, received+s.fetchedBytes
	}
	return sent, received
}

// Binding is a plan with its tensors in memory.
type Binding struct {
	plan    *Plan
	setup   Setup
	tensors []*Tensor
}

// Bind gives the tensors that the plan makes their places.
func (p *Plan) Bind(setup Setup) *Binding {
	b := &Binding{p, setup, slices.Concat(setup.Operands, []*Tensor{setup.Out}[:ints.Bit(setup.Out != nil)])}
	for i := len(b.tensors); i < len(p.slots); i++ {
		s := &p.slots[i]
		t, memory := s.like(setup.Target.DType), setup.Memory.Output()
		if i != p.result {
			t.DType, memory = s.DType, setup.Memory.Buffer(itemHeap, 0)[s.start:]
		}
		t.data = make([]unsafe.Pointer, len(s.offsets))
		for block, offset := range s.offsets {
			if offset >= 0 {
				t.data[block] = unsafe.Pointer(&memory[offset*t.DType.Bytes()])
			}
		}
		b.tensors = append(b.tensors, t)
	}
	return b
}

// Start begins a stage, in the group's current round.
func (b *Binding) Start(index int) *Run {
	s, target := b.plan.stages[index], b.setup.Target
	var tensors [3]*Tensor
	for _, of := range append(s.sides(), out) {
		tensors[of] = b.tensors[s.terms[of].slot]
	}
	if s.terms[out].slot != b.plan.result {
		target = kernel.Target{DType: s.dtype, Alpha: 1}
	}
	return s.start(&b.setup, tensors, target)
}

// Result is the tensor that the last stage writes.
func (b *Binding) Result() *Tensor { return b.tensors[b.plan.result] }
