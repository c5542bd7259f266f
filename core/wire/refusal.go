package wire

import (
	"bytes"
	"fmt"

	"vqtc/core/fault"
)

// A field is one part of a header. Fields serve only to explain a refusal.
type field struct {
	name  string
	bytes int
	class class
}

// A class says what it means when a field is not as expected.
type class int

const (
	format   class = iota // the message is damaged
	identity              // it belongs to something else
	epoch                 // it is stale, or from an epoch not yet declared
	position              // it is a duplicate, or another one is missing
	address               // it is misdirected
)

// explain describes the first field in which a header differs from the expected one.
func explain(fields []field, got, want []byte) string {
	for _, f := range fields {
		if !bytes.Equal(got[:f.bytes], want[:f.bytes]) {
			return f.explain(got[:f.bytes], want[:f.bytes])
		}
		got, want = got[f.bytes:], want[f.bytes:]
	}
	return ""
}

func (f field) explain(got, want []byte) string {
	verdicts := [...][2]string{ // for a value below the expected one, and for one above it
		format:   {"damaged message", "damaged message"},
		identity: {"stale or foreign message", "stale or foreign message"},
		epoch:    {"stale epoch", "undeclared epoch"},
		position: {"duplicate message", "missing message"},
		address:  {"misdirected message", "misdirected message"},
	}[f.class]
	verdict := verdicts[max(bytes.Compare(got, want), 0)]
	if f.bytes != 8 && f.class != address {
		return fmt.Sprintf("%s: its %s is not the expected one", verdict, f.name)
	}
	return fmt.Sprintf("%s: its %s is %d, not %d", verdict, f.name, number(got), number(want))
}

// number reads a big-endian integer of up to eight bytes.
func number(b []byte) uint64 {
	var word [8]byte
	copy(word[len(word)-len(b):], b)
	return network.Uint64(word[:])
}

const damagedCRC = "damaged message: its CRC does not match its contents"

func damagedLength(got, want int) string {
	if got == 0 { // which is also all that arrives of a message too long for its buffer
		return fmt.Sprintf("damaged message: its length is not %d bytes", want)
	}
	return fmt.Sprintf("damaged message: its length is %d bytes, not %d", got, want)
}

func refuse(e Envelope, why string) error {
	refusal := fault.New(fault.Message, "%s (expected %v from rank %d)", why, e.Content, e.Sender)
	if e.Content >= BlockList { // these count messages, not rows
		return refusal
	}
	return refusal.At(e.First)
}
