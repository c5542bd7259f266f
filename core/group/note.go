package group

import (
	"cmp"
	"encoding/binary"
	"hash/crc32"
	"math"
	"strings"
	"time"

	"vqtc/core/fault"
	"vqtc/core/ints"
	"vqtc/core/record"
)

// A note is a small control message: kind (1 byte), round (8), body, CRC-32C of all before it (4).
type kind byte

const (
	kindVote kind = iota + 1
	kindVerdict
	kindAlarm
	kindCredit
	kindReady
	kindStop
	kindAck
	kindRelease
	kindFarewell
	kindPage
	kindShort
)

const (
	noteTag      = 0
	noteBytes    = 16 << 10
	maxTextBytes = 900
	maxListed    = 128 // ranks in one note
)

// castagnoli is the polynomial for which processors have an instruction that suits a few bytes.
var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// note builds a note field by field, in network byte order.
type note []byte

func (n note) start(k kind, round int) note { return append(n[:0], byte(k)).number(round) }

func (n note) number(value int) note { return binary.BigEndian.AppendUint64(n, uint64(value)) }

// varint takes one byte for every seven bits in use.
func (n note) varint(value uint64) note { return binary.AppendUvarint(n, value) }

func (n note) flag(value bool) note { return append(n, byte(ints.Bit(value))) }

func (n note) bytes(value []byte) note { return append(n.number(len(value)), value...) }

func (n note) text(value string) note { return n.bytes([]byte(clip(value))) }

func (n note) ranks(ranks []int) note {
	ranks = ranks[:min(len(ranks), maxListed)]
	n = n.number(len(ranks))
	for _, rank := range ranks {
		n = n.number(rank)
	}
	return n
}

func (n note) failure(e *fault.Error) note {
	if e == nil {
		return n.number(0)
	}
	return n.number(int(e.Code)).number(e.Rank).number(e.Row).number(e.RequiredBytes).number(e.Cap).text(e.Text)
}

func (n note) load(l *record.Load) note {
	return n.varint(uint64(l.Ranks)).varint(uint64(l.Busiest)).number(int(math.Float64bits(l.Flops))).varint(uint64(l.Busy)).varint(uint64(l.MostBusy))
}

func (n note) sealed() note { return binary.BigEndian.AppendUint32(n, crc32.Checksum(n, castagnoli)) }

// clip shortens a text to what a note carries.
func clip(text string) string {
	if len(text) <= maxTextBytes {
		return text
	}
	return strings.ToValidUTF8(text[:maxTextBytes-3], "") + "..."
}

// fields reads a note's fields back. Past the end it gives zeros and sets short.
type fields struct {
	rest  []byte
	short bool
}

// openNote checks a note's CRC and reads its heading.
func openNote(message []byte) (k kind, round int, body fields, intact bool) {
	end := len(message) - 4
	if end < 9 || binary.BigEndian.Uint32(message[end:]) != crc32.Checksum(message[:end], castagnoli) {
		return 0, 0, fields{}, false
	}
	body = fields{rest: message[1:end]}
	round = body.number()
	return kind(message[0]), round, body, true
}

func (f *fields) take(count int) []byte {
	if count < 0 || count > len(f.rest) {
		f.rest, f.short = nil, true
		return nil
	}
	taken := f.rest[:count]
	f.rest = f.rest[count:]
	return taken
}

func (f *fields) number() int {
	if taken := f.take(8); taken != nil {
		return int(binary.BigEndian.Uint64(taken))
	}
	return 0
}

func (f *fields) varint() uint64 {
	value, length := binary.Uvarint(f.rest)
	f.take(cmp.Or(length, -1))
	return value
}

func (f *fields) flag() bool { return f.varint() != 0 }

func (f *fields) bytes() []byte { return f.take(f.number()) }

func (f *fields) text() string { return string(f.bytes()) }

func (f *fields) ranks() (ranks []int) {
	for range min(f.number(), maxListed) {
		ranks = append(ranks, f.number())
	}
	return ranks
}

func (f *fields) failure() *fault.Error {
	code := fault.Code(f.number())
	if code == 0 {
		return nil
	}
	return &fault.Error{Code: code, Rank: f.number(), Row: f.number(), RequiredBytes: f.number(), Cap: f.number(), Text: f.text()}
}

func (f *fields) load() record.Load {
	return record.Load{
		Ranks: int(f.varint()), Busiest: int(f.varint()), Flops: math.Float64frombits(uint64(f.number())),
		Busy: time.Duration(f.varint()), MostBusy: time.Duration(f.varint()),
	}
}
