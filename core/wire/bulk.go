package wire

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"

	"vqtc/core/tensor"
)

// BulkHeaderBytes is a multiple of the cache line, so that a payload is as aligned as its buffer.
const BulkHeaderBytes = 128

const (
	bulkMagic = "VQTB"
	// The CRC covers all that follows it, so a damaged message is never taken for a stale one.
	crcBegin, crcEnd = 4, 8
	// The bytes before this are the same in all messages of an operation, but for the CRC.
	envelopeBegin = 71
)

var bulkFields = []field{
	{"magic", 4, format}, {"CRC", 4, format}, {"version", 2, format}, {"header length", 2, format},
	{"byte order", 1, format}, {"operation number", 8, epoch}, {"operation token", tokenBytes, identity},
	{"value epoch", 8, epoch}, {"placement epoch", 8, epoch},
	{"first row", 8, position}, {"content", 1, position}, {"offset", 8, position}, {"row count", 8, position},
	{"sender", 4, address}, {"receiver", 4, address}, {"payload length", 8, format}, {"padding", 16, format},
}

type bulk struct{ template [BulkHeaderBytes]byte }

// NewBulk returns the codec of the fast routes, whose payloads stay in native byte order. The
// sequence number tells one operation of a context from its others.
func NewBulk(id *tensor.Identity, sequence uint64) Codec {
	c := new(bulk)
	b := append(c.template[:0], bulkMagic...)[:crcEnd]
	b = network.AppendUint16(network.AppendUint16(b, version), BulkHeaderBytes)
	littleEndian := binary.NativeEndian.Uint16([]byte{1, 0}) == 1
	b = appendWords(appendFlag(b, littleEndian), sequence)
	appendWords(appendToken(b, tensor.KindOperation, id.Operation), id.ValueEpoch, id.PlacementEpoch)
	return c
}

func (c *bulk) HeaderBytes() int { return BulkHeaderBytes }

// write fills in a header, all but its CRC.
func (c *bulk) write(header *[BulkHeaderBytes]byte, e Envelope, payloadBytes int) {
	*header = c.template
	b := append(appendWords(header[:envelopeBegin], uint64(e.First)), byte(e.Content))
	b = appendRanks(appendWords(b, uint64(e.Offset), uint64(e.Count)), e.Sender, e.Receiver)
	appendWords(b, uint64(payloadBytes))
}

func (c *bulk) Seal(message []byte, e Envelope) {
	c.write((*[BulkHeaderBytes]byte)(message), e, len(message)-BulkHeaderBytes)
	network.PutUint32(message[crcBegin:], crc32.ChecksumIEEE(message[crcEnd:]))
}

func (c *bulk) Open(message []byte, e Envelope, payloadBytes int) error {
	size := BulkHeaderBytes + payloadBytes
	if len(message) < BulkHeaderBytes {
		return refuse(e, damagedLength(len(message), size))
	}
	var want [BulkHeaderBytes]byte
	c.write(&want, e, payloadBytes)
	network.PutUint32(want[crcBegin:], crc32.ChecksumIEEE(message[crcEnd:]))
	intact := bytes.Equal(message[crcBegin:crcEnd], want[crcBegin:crcEnd])
	switch {
	case intact && !bytes.Equal(message[:BulkHeaderBytes], want[:]):
		return refuse(e, explain(bulkFields, message, want[:]))
	case len(message) != size:
		return refuse(e, damagedLength(len(message), size))
	case !intact:
		return refuse(e, damagedCRC)
	}
	return nil
}
