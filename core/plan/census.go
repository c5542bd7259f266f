package plan

import (
	"vqtc/core/budget"
	"vqtc/core/kernel"
	"vqtc/core/tensor"
)

// The items of a census, by their place in it.
const (
	ItemProvider = iota
	ItemControl
	ItemResult
	ItemCorrection
	ItemStack
	ItemBatch
	ItemOutbox
	ItemInbox
	ItemSendSlots
	ItemReceiveSlots
	ItemWorkspace
	items
)

// Upper bounds on the engine's own records, which its tests hold it to.
const (
	RunBytes    = 8 << 10
	ThreadBytes = 16 << 10
	TicketBytes = 256
)

// leanBatch is how many rows a lean schedule takes from the provider at once, unless they must
// make up a leaf.
const leanBatch = 32

// MessageBytes is the room for a message of that many float64 values. The header lies just before
// the first cache line of the payload.
func (p *Problem) MessageBytes(values int) int {
	return budget.Aligned(p.headerBytes) + budget.Aligned(8*values)
}

// Sizes are the counts from which a rank's census follows.
type Sizes struct {
	// BatchRows is the most rows that the provider is asked for.
	BatchRows int
	// OutboxRows is the most own rows in a panel that moves, and InboxRows the most of others'.
	OutboxRows, InboxRows int
	// Sources is the most ranks, this one included, that own rows of one of its tasks.
	Sources int

	OutboxSlots, InboxSlots int
	SendSlots, ReceiveSlots int
	Height                  int // of the stack
	Workspace               kernel.Workspace
	// Threads is the most threads that one task keeps busy.
	Threads int
}

// Sizes bounds what the rank holds at once, without going through its steps.
func (p *Part) Sizes() Sizes {
	z := Sizes{}
	panel, panels := min(p.Panel, p.Rows), (p.Rows+p.Panel-1)/p.Panel
	directRows := p.sizeOutbox(&z, panel, panels)
	if z.BatchRows = z.OutboxRows; p.Lean {
		z.BatchRows = min(z.BatchRows, leanBatch)
	}
	z.BatchRows = max(z.BatchRows, directRows)

	if task, works := p.NextTask(0); works {
		p.sizeInbox(&z, task, panel, panels)
		lanes := p.DType.Lanes()
		rows, columns := p.BlockRows.Len()*lanes, p.BlockColumns.Len()*lanes
		z.Workspace, z.Threads = kernel.NewWorkspace(rows, columns, panel, p.Lean), kernel.Threads(rows, columns, panel)
		z.Height = p.height(task)
	}
	if _, sends := p.Sends()(); sends {
		z.SendSlots = p.Window
	}
	if _, receives := p.Receives()(); receives {
		z.ReceiveSlots = p.Window
	}
	return z
}

// sizeOutbox returns the most rows in a panel that does not move.
func (p *Part) sizeOutbox(z *Sizes, panel, panels int) (directRows int) {
	owned := p.Placement.Count(p.Me)
	first, supplies := p.NextSupply(0)
	switch {
	case !supplies:
	case p.Executor == Owner && p.Direct(first):
		directRows = 1
	case p.Placement.Dealt() || p.Executor == Owner:
		z.OutboxRows, z.OutboxSlots = min(owned, (panel+p.Active-1)/p.Active), min(p.Ahead, panels)
	case p.Members() == 1 && p.Groups == p.Ranks && p.Executor == Auto:
		// Only the rows before the rank's first leaf, and those of its last one, can move.
		last := p.PanelAt(p.Placement.Index(p.Me, owned-1))
		for i, end := range [2]Panel{first, last} {
			if !p.Direct(end) && (i == 0 || last != first) {
				z.OutboxRows = max(z.OutboxRows, p.Placement.Local(p.Me, end.Span).Len())
				z.OutboxSlots = min(z.OutboxSlots+1, p.Ahead)
			}
		}
		directRows = min(panel, owned)
	default:
		if p.Members() == 1 && p.Group < p.Groups {
			directRows = min(panel, owned)
		}
		if directRows == 0 || owned < p.Rows {
			z.OutboxRows, z.OutboxSlots = min(panel, owned), min(p.Ahead, panels+p.Groups, owned/p.Panel+4)
		}
	}
	return directRows
}

func (p *Part) sizeInbox(z *Sizes, first Panel, panel, panels int) {
	owned := p.Placement.Count(p.Me)
	z.InboxRows, z.InboxSlots = min(panel, p.Rows-owned), min(p.Window, panels+1)
	z.Sources = min(p.Active, panel)
	switch {
	case p.Executor == Owner && p.Direct(first):
		z.InboxRows, z.InboxSlots = 0, 0
	case p.Executor == Owner:
		z.InboxRows = 1
	case p.Placement.Dealt():
		// A short last panel has fewer rows of the others too.
		if owned > 0 {
			z.InboxRows = min(z.InboxRows, panel-panel/p.Active)
		}
	case p.Members() == 1 && p.Groups == p.Ranks:
		last := p.PanelAt(p.Run(first).End - 1)
		z.InboxRows = last.Len() - p.Placement.Local(p.Me, last.Span).Len()
		z.InboxSlots, z.Sources = min(z.InboxRows, 1), min(z.Sources, z.InboxRows+1)
	}
}

// height bounds the stack over all of the rank's runs, of which the task starts the first.
func (p *Part) height(first Panel) int {
	run := p.Run(first)
	switch {
	case p.Summation == tensor.Compensated:
		return 2
	case p.Delivers() && p.dealt():
		// Between its own panels the stack only shrinks, so its last panels decide.
		leaves := p.Panel / tensor.Leaf
		rounds := tensor.Tree((p.Rows + p.Panel*p.Groups - 1) / (p.Panel * p.Groups))
		return min(p.Tree.Depth(0, int(p.Tree)), rounds.Depth(0, int(rounds))+p.Tree.Depth(0, min(leaves, int(p.Tree))))
	}
	return p.Tree.Depth(run.First/tensor.Leaf, tensor.Leaves(run.End))
}

// Census lists every buffer of the rank, with one workspace for each thread.
func (p *Part) Census(z *Sizes, threads, providerBytes int) budget.Census {
	lanes, outputBytes := p.DType.Lanes(), p.Left*p.Right*p.DType.Bytes()
	working := func(name string, count, bytes int) budget.Item {
		return budget.Item{Name: name, Count: count, Bytes: bytes}
	}
	// Each message of a slot has a header and may end short of a cache line.
	rowSlot := func(rows, columns, messages int) int {
		return 8*rows*columns*lanes + messages*p.MessageBytes(1)
	}
	threads = min(threads, z.Threads)
	owner, stacked := one(p.OwnsOutput()), z.Height-one(p.SumsInPlace())
	tickets := 2*(z.OutboxSlots*p.Members()+z.InboxSlots*z.Sources) + z.SendSlots + z.ReceiveSlots
	firstRows, firstColumns := p.Block(0)
	fragment := p.MessageBytes(min(p.Fragment, firstRows.Len()*firstColumns.Len()*lanes))

	c := make(budget.Census, items)
	c[ItemProvider] = budget.Item{Name: "provider", Storage: budget.Declared, Count: 1, Bytes: providerBytes}
	c[ItemControl] = budget.Item{Name: "control", Storage: budget.Declared, Count: 1, Bytes: RunBytes + threads*ThreadBytes + tickets*TicketBytes}
	c[ItemResult] = budget.Item{Name: "result", Storage: budget.Output, Count: owner, Bytes: outputBytes}
	c[ItemCorrection] = working("result's correction", owner*one(p.Executor == Owner), outputBytes)
	c[ItemStack] = working("partial sums", stacked, p.BlockRows.Len()*p.BlockColumns.Len()*p.DType.Bytes())
	c[ItemBatch] = working("provider's rows", 1, budget.Aligned(z.BatchRows*p.Left*p.DType.Bytes())+z.BatchRows*p.Right*p.DType.Bytes())
	c[ItemOutbox] = working("outgoing rows", z.OutboxSlots, rowSlot(z.OutboxRows, p.Left+p.Right, p.Down+p.Across))
	c[ItemInbox] = working("incoming rows", z.InboxSlots*one(z.InboxRows > 0), rowSlot(z.InboxRows, p.BlockRows.Len()+p.BlockColumns.Len(), 2*z.Sources))
	c[ItemSendSlots] = working("outgoing sums", z.SendSlots, fragment)
	c[ItemReceiveSlots] = working("incoming sums", z.ReceiveSlots, fragment)
	c[ItemWorkspace] = working("packing", threads, z.Workspace.Bytes())
	return c
}

func one(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

// Bytes is the total of the rank's census on that many threads, without the provider's.
func (s *Schedule) Bytes(rank, threads int) int {
	p := s.Part(rank)
	z := p.Sizes()
	return p.Census(&z, threads, 0).Total()
}
