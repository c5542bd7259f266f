// Package wire is the canonical encoding of everything that describes data between ranks.
//
// A receiver never parses a header to learn what to do. It knows which message is due, builds that
// message's header itself and compares every byte, so no message controls an allocation.
package wire

import (
	"encoding/binary"

	"vqtc/core/tensor"
)

// Content says what a message's payload is.
type Content uint8

// The kinds of payload.
const (
	LeftRows Content = iota
	RightRows
	Partial
	BlockList
	BlockRequest
	BlockData
	Chains
)

func (c Content) String() string {
	switch c {
	case LeftRows:
		return "left rows"
	case RightRows:
		return "right rows"
	case Partial:
		return "a partial sum"
	case BlockList:
		return "a list of blocks"
	case BlockRequest:
		return "a request for blocks"
	case BlockData:
		return "blocks"
	case Chains:
		return "unfinished chains"
	}
	return "unknown content"
}

// Envelope tells one message of an operation from all the others.
type Envelope struct {
	Content      Content
	First, Count int // the rows covered
	Offset       int // which slice or fragment of them
	// Receiver is fault.None in a bulk message that goes to several ranks.
	Sender, Receiver int
}

// Codec frames the messages of one operation. It never changes, so threads may share it.
type Codec interface {
	// HeaderBytes is the length of the header, after which comes the payload of float64 values.
	HeaderBytes() int
	// Seal writes the header before a payload in native byte order. Wire v1 also turns the payload
	// big-endian, so a message is sealed only once.
	Seal(message []byte, e Envelope)
	// Open checks the length, every header byte and the CRC, and then leaves a native payload. It
	// does not change a message that it refuses; the error's code is then fault.Message.
	Open(message []byte, e Envelope, payloadBytes int) error
}

const (
	version    = 1
	tokenBytes = 34
)

var network = binary.BigEndian

func appendWords(b []byte, words ...uint64) []byte {
	for _, word := range words {
		b = network.AppendUint64(b, word)
	}
	return b
}

// appendRanks writes fault.None as 2^32-1.
func appendRanks(b []byte, ranks ...int) []byte {
	for _, rank := range ranks {
		b = network.AppendUint32(b, uint32(rank))
	}
	return b
}

func appendFlag(b []byte, flag bool) []byte {
	if flag {
		return append(b, 1)
	}
	return append(b, 0)
}

func appendID(b []byte, kind tensor.Kind, t tensor.Token) []byte {
	return appendWords(network.AppendUint16(b, uint16(kind)), t.NamespaceHigh, t.NamespaceLow, t.Serial)
}

func appendToken(b []byte, kind tensor.Kind, t tensor.Token) []byte {
	return network.AppendUint64(appendID(b, kind, t), t.Revision)
}

func appendDomain(b []byte, d *tensor.Domain) []byte {
	b = appendFlag(appendToken(b, tensor.KindDomain, d.Token), d.Dependent())
	if d.Dependent() {
		b = appendWords(appendToken(b, tensor.KindDomain, d.Parent), d.ParentCoordinate)
	}
	b = appendWords(appendFlag(b, d.Selected != nil), d.Extent)
	if d.Selected != nil {
		return appendWords(b, d.Selected...)
	}
	return appendWords(b, d.Begin, d.Step)
}

func appendDescriptor(b []byte, d *tensor.Descriptor) []byte {
	b = network.AppendUint16(appendID(b, tensor.KindTensor, d.Tensor), version)
	b = network.AppendUint64(b, d.Tensor.Revision)
	b = network.AppendUint16(b, uint16(d.DType.Lanes())) // float64 is 1 and complex128 is 2
	b = network.AppendUint16(b, uint16(len(d.Domains)))
	b = appendToken(b, tensor.KindSource, d.Source)
	b = appendToken(b, tensor.KindMetric, d.Metric)
	b = appendToken(b, tensor.KindFrame, d.Frame)
	for axis := range d.Domains {
		b = appendDomain(b, &d.Domains[axis])
	}
	return b
}
