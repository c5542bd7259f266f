package engine

import (
	"vqtc/core/group"
	"vqtc/core/kernel"
	"vqtc/core/plan"
	"vqtc/core/ring"
	"vqtc/core/tensor"
	"vqtc/core/wire"
)

// relay is the stage that multiplies this rank's legs of shared leaves. It runs ahead of the tasks, to
// which it hands the leaves that it finishes.
type relay struct {
	legs    list[plan.Leg]
	hasLeg  bool
	nextLeg plan.Leg
	// The batons with numbers below legsRun have been multiplied.
	batons  ring.Ring[baton]
	legsRun int
	// carrying is the baton whose leg is being multiplied, if any.
	carrying *baton
	chains   kernel.Chains
}

// baton has the chains of one leg. They arrive in it, are extended there, and leave from there.
type baton struct {
	plan.Leg
	message
	in, out group.Ticket
	stacked bool
}

func (r *Run) makeRelay() {
	if r.batons.Slots = make([]baton, r.Sizes.Batons); r.Sizes.Batons > 0 {
		r.legs.steps, r.chains.Loops = r.Part.Legs(), make([]kernel.Loop, r.Part.Free+kernel.ChainLoops)
	}
}

// offerBatons takes back the slots that are done with, and credits the sources of coming legs.
func (r *Run) offerBatons() (progressed bool) {
	for ; r.batons.Returned < r.legsRun && (r.batons.Oldest().stacked || r.batons.Oldest().out.Retired()); progressed = true {
		r.batons.GiveBack()
	}
	for p := r.Part; r.hasLeg && !r.batons.Full(); progressed = true {
		b, index := r.batons.Vacant()
		r.batons.Take()
		slot := r.Memory.Buffer(plan.ItemBatons, index)
		p.Locate(r.region, p.Member, r.nextLeg.Tile)
		if *b = (baton{Leg: r.nextLeg, message: r.carve(&slot, p.Width(r.region, plan.Out)*p.ChainValues())}); b.From != plan.Nobody {
			b.in = group.Ticket{Peer: b.From, Stream: group.Inputs, Data: b.bytes}
			r.Link.Receive(&b.in)
		}
		r.hasLeg = r.legs.next(&r.nextLeg)
	}
	return progressed
}

// envelope identifies the chains of the baton's leaf that have come as far as a value of k.
func (b *baton) envelope(k, sender, receiver int) wire.Envelope {
	return wire.Envelope{Content: wire.Chains, First: k - k%tensor.Leaf, Count: k % tensor.Leaf, Offset: b.Tile, Sender: sender, Receiver: receiver}
}

// runLeg multiplies the next leg, if its chains have come, and passes them on.
func (r *Run) runLeg() (bool, error) {
	if r.legsRun == r.batons.Taken {
		return false, nil
	}
	b, me := r.batons.Numbered(r.legsRun), r.Part.Me
	if b.From != plan.Nobody {
		if !b.in.Transported {
			return false, nil
		} else if _, err := r.open(&b.in, b.envelope(b.First, b.From, me)); err != nil {
			return true, err
		}
		r.Link.Release(&b.in)
	} else {
		reclaim(b.bytes)
	}
	r.carrying = b
	r.prepare(b.Task, &noInbox)
	err := r.multiplyInbox(&noInbox)
	if r.carrying = nil; err != nil {
		return true, err
	}
	if r.legsRun++; b.To == plan.Nobody {
		r.chains.Finish()
	} else {
		r.Codec.Seal(b.bytes, b.envelope(b.End, me, b.To))
		r.send(&b.out, b.To, group.Inputs, b.bytes)
	}
	return true, nil
}

// extendChains adds the current operands to the chains of the leg.
func (r *Run) extendChains() error {
	r.chains.Set(&r.product, r.carrying.payload)
	return r.device.Contract(&r.chains.Product, &r.chains.Target)
}

// stackRelayed puts the leaf of a relayed task on the stack, if it is finished.
func (r *Run) stackRelayed(task plan.Task) bool {
	for number := r.batons.Returned; number < r.legsRun; number++ {
		if b := r.batons.Numbered(number); b.To == plan.Nobody && !b.stacked {
			p, leaf := r.Part, task.First/tensor.Leaf
			r.sums.Start, b.stacked = p.StackStart(p.Run(task))/tensor.Leaf, true
			r.copier.mover.Merge(&r.sums, tensor.Span{First: leaf, End: leaf + 1}, 0, b.payload[:len(b.payload)/p.Tensors[plan.Left].DType.Lanes()])
			r.cover(task.End)
			return true
		}
	}
	return false
}
