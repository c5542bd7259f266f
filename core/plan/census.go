package plan

import (
	"vqtc/core/budget"
	"vqtc/core/ints"
	"vqtc/core/kernel"
)

// The items of a census, by their place in it.
const (
	ItemHeld = iota
	ItemControl
	ItemResult
	ItemCorrection
	ItemStack
	ItemBatch
	ItemSlabs
	ItemOutbox
	ItemInbox
	ItemLeftPanel
	ItemRightPanel
	ItemBatons
	ItemSendSlots
	ItemReceiveSlots
	ItemWorkspace
	items
)

// Upper bounds on the engine's own records, which its tests hold it to.
const (
	RunBytes    = 48 << 10
	ThreadBytes = 192 << 10
	feedBytes   = 16 << 10 // a window and its maker
	RecordBytes = 128      // a ticket, a move or a piece
)

// MessageBytes is the room for a message of that many float64 values. The header lies just before
// the first cache line of the payload.
func (p *Problem) MessageBytes(values int) int {
	return budget.Aligned(p.headerBytes) + budget.Aligned(8*values)
}

// Workspace is the layout of each thread's memory, and the number of the threads that have work.
func (p *Part) Workspace(z *Sizes, threads int) (workspace kernel.Workspace, busy int) {
	if z.Shape.Depth == 0 || threads == 0 {
		return workspace, 0
	}
	if busy = min(threads, z.Shape.Threads()); !p.Copies {
		workspace = z.Shape.Workspace(busy, p.Lean)
	}
	return workspace, busy
}

// Census lists every buffer of the rank. heldBytes is what the caller declares.
func (p *Part) Census(z *Sizes, threads, heldBytes int) budget.Census {
	working := func(name string, count, bytes int) budget.Item {
		return budget.Item{Name: name, Count: count, Bytes: bytes}
	}
	workspace, threads := p.Workspace(z, threads)
	records := z.OutboxSlots*z.Receivers + (z.InboxSlots+1)*z.Sources + 2*(z.SendSlots+z.ReceiveSlots+z.Moves) + 4*z.Batons + z.Receivers + p.Groups/16*ints.Bit(z.Receivers > 0)
	fragment := p.MessageBytes(min(p.Fragment, p.width(Out)*p.DType().Lanes()))

	c := make(budget.Census, items)
	c[ItemHeld] = budget.Item{Name: "held by the caller", Storage: budget.Declared, Count: 1, Bytes: heldBytes}
	c[ItemControl] = budget.Item{Name: "control", Storage: budget.Declared, Count: 1, Bytes: RunBytes + len(p.feeds)*feedBytes + threads*ThreadBytes + records*RecordBytes}
	if p.Streamed {
		element, owner := p.DType().Bytes(), ints.Bit(p.Tensors[Out].Holds(p.Me))
		left, right := p.Labels[0].Extent, p.Labels[1].Extent
		c[ItemHeld].Name = "provider"
		c[ItemResult] = budget.Item{Name: "result", Storage: budget.Output, Count: owner, Bytes: left * right * element}
		c[ItemCorrection] = working("result's correction", owner*ints.Bit(p.Executor == Owner), left*right*element)
		c[ItemBatch] = working("provider's rows", 1, budget.Aligned(z.BatchRows*left*element)+z.BatchRows*right*element)
	}
	c[ItemSlabs] = working("slabs", 1, z.SlabBytes)
	c[ItemStack] = working("partial sums", z.Height-ints.Bit(p.SumsInPlace()), 8*z.TileValues)
	c[ItemOutbox] = working("outgoing inputs", z.OutboxSlots, z.OutboxBytes)
	c[ItemInbox] = working("incoming inputs", z.InboxSlots, z.InboxBytes)
	c[ItemLeftPanel] = working("left panel", 1, z.PanelBytes[Left])
	c[ItemRightPanel] = working("right panel", 1, z.PanelBytes[Right])
	c[ItemBatons] = working("unfinished chains", z.Batons, p.MessageBytes(p.width(Out)*p.ChainValues()))
	c[ItemSendSlots] = working("outgoing sums", z.SendSlots, fragment)
	c[ItemReceiveSlots] = working("incoming sums", z.ReceiveSlots, fragment)
	c[ItemWorkspace] = working("packing", threads, workspace.Bytes())
	return c
}

// Bytes is the total of the rank's census on that many threads, without what the caller holds.
func (s *Schedule) Bytes(rank, threads int) int { return s.total(rank, threads, false) }

func (s *Schedule) total(rank, threads int, modest bool) int {
	p := s.Part(rank)
	z := p.Sizes()
	z.Shape.Modest = modest
	return p.Census(&z, threads, 0).Total()
}
