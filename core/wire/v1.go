package wire

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"hash/crc32"
	"math"
	"slices"

	"vqtc/core/fault"
	"vqtc/core/tensor"
)

// MaxV1HeaderBytes bounds the header of a v1 packet.
const MaxV1HeaderBytes = 4096

// Layout is the placement and arithmetic that a v1 header declares.
type Layout struct {
	Ranks, Active, Shift, OutputOwner int
	WorkLimit                         uint64 // 0: none
	Adjoint                           bool
}

var v1Magics = [...]string{LeftRows: "VQTL", RightRows: "VQTR", Partial: "VQTC"}

// A header is the magic, a body that all packets of an operation share, and a tail.
const (
	magicBytes = 4
	tailBytes  = 36
)

type v1 struct {
	body            []byte
	descriptorBytes [3]int
}

// NewV1 returns the codec of wire v1, which carries one row or one row's product per packet. The
// identity must have passed its Check.
func NewV1(id *tensor.Identity, l Layout) (Codec, error) {
	if l.Ranks < 1 || l.Ranks > math.MaxInt32 || l.Active < 1 || l.Active > l.Ranks ||
		l.Shift < 0 || l.Shift > math.MaxUint32 || l.OutputOwner < 0 || l.OutputOwner >= l.Ranks {
		return nil, fault.New(fault.Argument, "wire v1 cannot encode %d ranks with %d active, executor shift %d and output owner %d",
			l.Ranks, l.Active, l.Shift, l.OutputOwner)
	}
	c := new(v1)
	b := network.AppendUint16(make([]byte, 0, 1024), version)
	b = network.AppendUint16(b, 0) // the header's length, once it is known
	b = appendWords(appendToken(b, tensor.KindOperation, id.Operation), id.ValueEpoch)
	for role, d := range id.Descriptors() {
		if d.DType != tensor.Complex128 {
			return nil, fault.New(fault.Unsupported, "wire v1 carries complex128 only, not %v; use the default executor", d.DType)
		}
		before := len(b)
		b = appendDescriptor(b, d)
		c.descriptorBytes[role] = len(b) - before
	}
	b = appendRanks(b, l.Ranks, l.Active, l.Shift, l.OutputOwner)
	c.body = appendFlag(appendWords(b, id.PlacementEpoch, cmp.Or(l.WorkLimit, math.MaxUint64)), l.Adjoint)
	if c.HeaderBytes() > MaxV1HeaderBytes {
		return nil, fault.New(fault.Limit, "the identity needs a header of %d bytes, past wire v1's limit of %d",
			c.HeaderBytes(), MaxV1HeaderBytes)
	}
	network.PutUint16(c.body[2:], uint16(c.HeaderBytes()))
	return c, nil
}

func (c *v1) HeaderBytes() int { return magicBytes + len(c.body) + tailBytes }

func appendTail(b []byte, e Envelope, payload []byte) []byte {
	b = appendRanks(appendWords(b, uint64(e.First), uint64(e.First)+1), e.Sender, e.Receiver)
	return network.AppendUint32(appendWords(b, uint64(len(payload))), crc32.ChecksumIEEE(payload))
}

func (c *v1) appendHeader(b []byte, e Envelope, payload []byte) []byte {
	return appendTail(append(append(b, v1Magics[e.Content]...), c.body...), e, payload)
}

func (c *v1) Seal(message []byte, e Envelope) {
	payload := message[c.HeaderBytes():]
	swapWithNetwork(payload)
	c.appendHeader(message[:0], e, payload)
}

func (c *v1) Open(message []byte, e Envelope, payloadBytes int) error {
	headerBytes := c.HeaderBytes()
	if len(message) != headerBytes+payloadBytes {
		return refuse(e, damagedLength(len(message), headerBytes+payloadBytes))
	}
	header, payload := message[:headerBytes], message[headerBytes:]
	var tail [tailBytes]byte
	if string(header[:magicBytes]) != v1Magics[e.Content] || !bytes.HasPrefix(header[magicBytes:], c.body) ||
		!bytes.HasSuffix(header, appendTail(tail[:0], e, payload)) {
		return refuse(e, cmp.Or(explain(c.fields(header), header, c.appendHeader(nil, e, payload)), damagedCRC))
	}
	swapWithNetwork(payload)
	return nil
}

// fields lists all of a header but its CRC.
func (c *v1) fields(header []byte) []field {
	// v1's CRC leaves out the header, but a whole packet's slot generation follows from its row.
	rowClass := position
	if tail := header[len(header)-tailBytes:]; network.Uint64(tail)+1 != network.Uint64(tail[8:]) {
		rowClass = format
	}
	magicClass := format
	if slices.Contains(v1Magics[:], string(header[:magicBytes])) {
		magicClass = identity
	}
	return []field{
		{"magic", magicBytes, magicClass}, {"version", 2, format}, {"header length", 2, format},
		{"operation token", tokenBytes, identity}, {"value epoch", 8, epoch},
		{"left descriptor", c.descriptorBytes[0], identity}, {"right descriptor", c.descriptorBytes[1], identity},
		{"output descriptor", c.descriptorBytes[2], identity},
		{"number of ranks", 4, identity}, {"number of active ranks", 4, identity},
		{"executor shift", 4, identity}, {"output owner", 4, identity},
		{"placement epoch", 8, epoch}, {"work limit", 8, identity}, {"adjoint flag", 1, identity},
		{"row", 8, rowClass}, {"slot generation", 8, epoch},
		{"sender", 4, address}, {"receiver", 4, address}, {"payload length", 8, format},
	}
}

// swapWithNetwork converts float64 values between native and big-endian order, either way.
func swapWithNetwork(payload []byte) {
	for ; len(payload) >= 8; payload = payload[8:] {
		network.PutUint64(payload, binary.NativeEndian.Uint64(payload))
	}
}
