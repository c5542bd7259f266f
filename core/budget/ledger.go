// Package budget counts and hands out memory. A census is the only way to get any, so what a plan
// predicts is what it allocates.
package budget

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
)

// Alignment is the boundary on which every buffer starts: one cache line.
const Alignment = 64

// Aligned rounds a size up to the alignment.
func Aligned(bytes int) int { return (bytes + Alignment - 1) &^ (Alignment - 1) }

// Storage says where an item's bytes live.
type Storage int

// The kinds of storage.
const (
	Working  Storage = iota // in the operation's arena
	Output                  // in a block of its own, which can outlive the operation
	Declared                // counted here but allocated elsewhere
)

// Item is a number of equal buffers with one purpose.
type Item struct {
	Name    string
	Storage Storage
	Count   int
	Bytes   int // of each buffer
}

func (i Item) total() int {
	if i.Storage == Working {
		return i.Count * Aligned(i.Bytes)
	}
	return i.Count * i.Bytes
}

// Census lists all that an operation holds at once on one rank. At most one item is Output.
type Census []Item

// Total is the census in bytes.
func (c Census) Total() int {
	total := 0
	for _, item := range c {
		total += item.total()
	}
	return total
}

func (c Census) String() string {
	var text strings.Builder
	for _, item := range c {
		if item.total() > 0 {
			fmt.Fprintf(&text, "%s: %d\n", item.Name, item.total())
		}
	}
	return text.String()
}

var mappedBytes atomic.Int64

// MappedBytes is the off-heap memory that all bundles and unreleased outputs hold.
func MappedBytes() int { return int(mappedBytes.Load()) }

// Ledger counts the bytes that a context's or a session's operations hold.
type Ledger struct{ held int }

// Held is the number of bytes on the ledger now.
func (l *Ledger) Held() int { return l.held }

// Bundle is the memory of one census.
type Bundle struct {
	ledger        *Ledger
	census        Census
	starts        []int // of each item in the arena
	sizes         [Declared + 1]int
	arena, output Block
	held          bool
}

// Reserve allocates a whole census or none of it.
func (l *Ledger) Reserve(census Census) (*Bundle, error) {
	b := &Bundle{ledger: l}
	for _, item := range census {
		b.sizes[item.Storage] += item.total()
	}
	b.Recast(census)
	if err := b.Renew(); err != nil {
		return nil, err
	}
	return b, nil
}

// Renew allocates the census of a released bundle again.
func (b *Bundle) Renew() (err error) {
	if b.arena, err = Map(b.sizes[Working]); err != nil {
		return err
	}
	if b.output, err = Map(b.sizes[Output]); err != nil {
		b.arena.Free()
		return err
	}
	mappedBytes.Add(int64(b.sizes[Working] + b.sizes[Output]))
	b.ledger.held, b.held = b.ledger.held+b.Peak(), true
	return nil
}

// Recast lays another census out in the bundle's memory, which must have room for its working items.
// Stages that run in turn can so be reserved for at once.
func (b *Bundle) Recast(census Census) {
	b.census, b.starts = census, slices.Grow(b.starts[:0], len(census))
	start := 0
	for _, item := range census {
		if b.starts = append(b.starts, start); item.Storage == Working {
			start += item.total()
		}
	}
}

// Peak is the most that the bundle has held. It never grows after Reserve.
func (b *Bundle) Peak() int { return b.sizes[Working] + b.sizes[Output] + b.sizes[Declared] }

// Buffer returns one buffer of a Working item, both given by their place in the census.
func (b *Bundle) Buffer(item, index int) []byte {
	bytes := b.census[item].Bytes
	start := b.starts[item] + index*Aligned(bytes)
	return b.arena.Bytes[start : start+bytes : start+bytes]
}

// Arena returns all the Working items.
func (b *Bundle) Arena() []byte { return b.arena.Bytes }

// Output returns the Output item's bytes.
func (b *Bundle) Output() []byte { return b.output.Bytes }

// Publish moves the output out of the bundle, without a copy, and returns what frees it.
func (b *Bundle) Publish() (release func()) {
	output := b.output
	b.output = Block{}
	return func() { free(&output) }
}

// Release frees all that has not been published. Releasing again does nothing.
func (b *Bundle) Release() {
	if b == nil || !b.held {
		return
	}
	free(&b.output)
	free(&b.arena)
	b.ledger.held, b.held = b.ledger.held-b.Peak(), false
}

func free(block *Block) {
	if block.Bytes != nil {
		mappedBytes.Add(-int64(len(block.Bytes)))
		block.Free()
	}
}
