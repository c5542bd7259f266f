package group

import (
	"bytes"

	"vqtc/core/fault"
	"vqtc/core/record"
	"vqtc/core/wire"
)

// Ballot is one rank's vote, the merged votes of a subtree, or the verdict.
type Ballot struct {
	// Manifest must be the same on every rank.
	Manifest wire.Manifest
	// Choices has a bit set for each option that is acceptable. The verdict has the common ones.
	Choices uint64
	// Reserved has the bit of the option for which the rank has its memory, if there is one. The verdict
	// has it only if all ranks have the same.
	Reserved uint64
	// Brevity is that of the reserved option's transfers. The verdict has the least.
	Brevity Brevity
	// Load is by default the rank's work in the operation so far.
	Load record.Load

	failure *fault.Error
	late    []int // ranks that did not answer a roll call
}

// cast is a ballot that has come from another rank.
type cast struct {
	Ballot
	round int
	// repeats says that its manifest is the last one on which the ranks agreed, and so was left out.
	// That keeps the vote of a repeated call within a cache line.
	repeats bool
	// prompt says that no rank can have tired of waiting for it.
	prompt bool
}

func (c *cast) write(n note) note {
	if n = n.flag(c.failure != nil); c.failure != nil {
		n = n.failure(c.failure).ranks(c.late)
	}
	n = n.varint(c.Choices).varint(c.Reserved).varint(uint64(c.Brevity)).load(&c.Load).flag(c.prompt).flag(c.repeats)
	if c.repeats {
		return n
	}
	return n.bytes(c.Manifest)
}

func (c *cast) read(round int, body *fields) {
	if c.round, c.failure, c.late = round, nil, nil; body.flag() {
		c.failure, c.late = body.failure(), body.ranks()
	}
	c.Choices, c.Reserved, c.Brevity, c.Load = body.varint(), body.varint(), Brevity(body.varint()), body.load()
	if c.prompt, c.repeats = body.flag(), body.flag(); !c.repeats {
		c.Manifest = append(c.Manifest[:0], body.bytes()...)
	}
}

// add takes in the vote of other ranks, but for its manifest.
func (b *Ballot) add(other *Ballot) {
	b.failure, b.late = graver(b.failure, other.failure), append(b.late, other.late...)
	b.Choices, b.Reserved, b.Brevity = b.Choices&other.Choices, b.Reserved&other.Reserved, min(b.Brevity, other.Brevity)
	b.Load.Add(&other.Load)
}

func (g *Group) manifestOf(c *cast) wire.Manifest {
	if c.repeats {
		return g.agreed
	}
	return c.Manifest
}

func (g *Group) sameManifests(a, b *cast) bool {
	return a.repeats && b.repeats || bytes.Equal(g.manifestOf(a), g.manifestOf(b))
}
