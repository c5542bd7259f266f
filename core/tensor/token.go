package tensor

import (
	"fmt"
	"math"

	"vqtc/core/fault"
)

// Kind says what a token names. The numbers are those of wire v1.
type Kind uint16

// Each kind numbers its serials on its own.
const (
	KindDomain    Kind = 1
	KindTensor    Kind = 2
	KindSource    Kind = 3
	KindMetric    Kind = 4
	KindFrame     Kind = 5
	KindOperation Kind = 6
)

func (k Kind) String() string {
	return [...]string{"", "domain", "tensor", "source", "metric", "frame", "operation"}[k]
}

// Token names one revision of an object. The field that holds a token gives its kind. Kind,
// namespace and serial together are the object's ID.
type Token struct {
	NamespaceHigh, NamespaceLow, Serial, Revision uint64
}

// SameID reports whether two tokens of one kind name the same object, at whatever revisions.
func (t Token) SameID(other Token) bool {
	return t.Serial == other.Serial && t.NamespaceLow == other.NamespaceLow && t.NamespaceHigh == other.NamespaceHigh
}

// Check refuses a token with a zero namespace, serial or revision.
func (t Token) Check(kind Kind) error {
	if t.NamespaceHigh|t.NamespaceLow == 0 || t.Serial == 0 || t.Revision == 0 {
		return fault.New(fault.Argument,
			"%v token %v is invalid: its namespace, serial and revision must each be non-zero", kind, t)
	}
	return nil
}

func (t Token) String() string {
	namespace := fmt.Sprintf("%x", t.NamespaceLow)
	if t.NamespaceHigh != 0 {
		namespace = fmt.Sprintf("%x%016x", t.NamespaceHigh, t.NamespaceLow)
	}
	return fmt.Sprintf("0x%s/%d@%d", namespace, t.Serial, t.Revision)
}

// MaxEpoch keeps epochs within a signed 64-bit integer, so that no host's counter wraps.
const MaxEpoch = math.MaxInt64

// CheckEpochs refuses a value epoch or a placement epoch outside 1..MaxEpoch.
func CheckEpochs(value, placement uint64) error {
	if err := checkEpoch("value", value); err != nil {
		return err
	}
	return checkEpoch("placement", placement)
}

func checkEpoch(name string, epoch uint64) error {
	if epoch == 0 || epoch > MaxEpoch {
		return fault.New(fault.Argument, "the %s epoch is %d, but epochs run from 1 to 2^63-1", name, epoch)
	}
	return nil
}

// within says in which part of a larger description err arose, and keeps its code.
func within(part string, err error) error {
	return fault.New(fault.From(err, fault.Argument).Code, "%s: %v", part, err)
}
