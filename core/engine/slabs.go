package engine

import (
	"unsafe"

	"vqtc/core/ints"
	"vqtc/core/plan"
	"vqtc/core/tensor"
)

// A task on fed operands goes through its values of k in stretches, each of which lies in one slab of
// every operand. Slabs change only between products, since the kernel reads them where they are.

// supplySlabs is supplyResident for a rank that has slabs to send.
func (r *Run) supplySlabs() (bool, error) {
	p, task := r.Part, r.supplying
	if !r.sendsSlabs || !r.hasSupply || r.outboxes.Full() {
		return false, nil
	}
	var sides [2]bool
	for side := range sides {
		sides[side] = p.SuppliesSlabs(side) && (p.Forwards(side) || task.Group != p.Group)
	}
	return true, r.inStretches(sides, task.Span, func(rows *tensor.Span) error { return r.fillOutbox(*rows, rows.End == task.End) })
}

// inStretches visits the stretches of some values of k. A visit may move the end of its own.
func (r *Run) inStretches(sides [2]bool, rest tensor.Span, visit func(*tensor.Span) error) error {
	for {
		rows, err := r.loadRows(sides, rest)
		if err == nil {
			err = visit(&rows)
		}
		if rest.First = rows.End; err != nil || rest.Len() == 0 {
			return err
		} else if err := r.pause(); err != nil {
			return err
		}
	}
}

// assemble copies this rank's own part of some fed operands to their panels, which start at the
// first of those values of k.
func (r *Run) assemble(sides [2]bool, panel tensor.Span) error {
	return r.inStretches(sides, panel, func(rows *tensor.Span) error {
		for side, wanted := range sides {
			if !wanted {
				continue
			}
			r.locateOwn(side)
			if err := r.loadTile(side, r.piece); err != nil {
				return err
			}
			r.locateOwn(side) // a maker's pauses use r.piece too
			r.piece.K = *rows
			r.framePanel(side, panel)
			r.copier.copy(&r.buffered, &r.stored[side], side, r.piece, nil)
		}
		return nil
	})
}

func (r *Run) panel(side int) unsafe.Pointer {
	return unsafe.Pointer(&r.Memory.Buffer(plan.ItemLeftPanel+side, 0)[0])
}

// loadPiece is loadTile for r.piece, which is what this rank holds of a member's task.
func (r *Run) loadPiece(side, member int, task plan.Task) error {
	if r.windows[side] == nil {
		return nil
	}
	err := r.loadTile(side, r.piece)
	r.locatePiece(side, member, task, r.Part.Me) // a maker's pauses use r.piece too
	return err
}

// multiplySlabs multiplies the current task, whose operands on some sides are read in their slabs.
func (r *Run) multiplySlabs(inSlabs [2]bool) error {
	if inSlabs == [2]bool{} {
		return r.accumulate(r.task.Span)
	}
	return r.inStretches(inSlabs, r.task.Span, func(rows *tensor.Span) error {
		gathered := r.fitToLeaves(rows)
		if r.tile.K = *rows; gathered {
			if err := r.assemble(inSlabs, *rows); err != nil {
				return err
			}
		}
		for side, inSlab := range inSlabs {
			if inSlab && gathered {
				r.useDense(side, *rows, r.panel(side))
			} else if inSlab {
				if err := r.loadTile(side, r.tile); err != nil {
					return err
				}
				r.useStored(side)
			}
		}
		err := r.accumulate(*rows)
		for side := range r.product.Operands {
			r.product.Operands[side].Origin += rows.Len()
		}
		return err
	})
}

// fitToLeaves makes a stretch whole leaves or a part of one. Where a leaf cannot be summed in parts, it
// makes it that leaf, and reports that this must be gathered from several slabs.
func (r *Run) fitToLeaves(rows *tensor.Span) (gathered bool) {
	switch leafEnd := min(ints.RoundUp(rows.First+1, tensor.Leaf), r.task.End); {
	case r.Part.Summation != tensor.Pairwise:
	case rows.End < leafEnd && !r.Part.Carries():
		rows.End = leafEnd
		return true
	case rows.First%tensor.Leaf != 0:
		rows.End = min(rows.End, leafEnd)
	case rows.End > leafEnd && rows.End < r.task.End:
		rows.End -= rows.End % tensor.Leaf
	}
	return false
}
