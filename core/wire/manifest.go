package wire

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"vqtc/core/tensor"
)

// MaxManifestBytes bounds a manifest. A row contraction's identity takes at most 2.5 KiB of it.
const MaxManifestBytes = 4096

// Manifest is a list of named fields on which ranks must agree. Equal fields give equal bytes.
//
// A field is its name, one byte for its form, and its value. The name and the value each follow
// their length as a varint.
type Manifest []byte

// The forms of a value, which matter only for showing it.
const (
	formText  = 's'
	formInt   = 'i'
	formWords = 'u'
	formToken = 't'
)

// begin writes all of a field but its value. The name comes in parts to spare an allocation.
func (m Manifest) begin(prefix, name string, form byte, valueBytes int) Manifest {
	m = binary.AppendUvarint(m, uint64(len(prefix)+len(name)))
	m = append(append(append(m, prefix...), name...), form)
	return binary.AppendUvarint(m, uint64(valueBytes))
}

// Text appends a field that holds a string.
func (m Manifest) Text(name, value string) Manifest {
	return append(m.begin("", name, formText, len(value)), value...)
}

// Int appends a field that holds an integer.
func (m Manifest) Int(name string, v int) Manifest {
	return appendWords(m.begin("", name, formInt, 8), uint64(v))
}

func (m Manifest) words(prefix, name string, words ...uint64) Manifest {
	return appendWords(m.begin(prefix, name, formWords, 8*len(words)), words...)
}

func (m Manifest) token(prefix, name string, t tensor.Token) Manifest {
	return appendWords(m.begin(prefix, name, formToken, 32), t.NamespaceHigh, t.NamespaceLow, t.Serial, t.Revision)
}

// Shortened leaves room for a few more fields, by putting a digest in place of those that do not fit.
func (m Manifest) Shortened() Manifest {
	const room = MaxManifestBytes - 256
	if len(m) <= room {
		return m
	}
	rest := m
	for _, after, _ := rest.next(); len(m)-len(after) <= room; _, after, _ = rest.next() {
		rest = after
	}
	return slices.Clip(m[:len(m)-len(rest)]).Text("the digest of the later operands and the options", fmt.Sprintf("%x", sha256.Sum256(rest)))
}

// axisNames holds "left axis 0" and its like.
var axisNames = func() (names [len(tensor.Roles)][tensor.MaxAxes]string) {
	for role := range names {
		for axis := range names[role] {
			names[role][axis] = fmt.Sprintf("%s axis %d", tensor.Roles[role], axis)
		}
	}
	return names
}()

// Identity appends every part of an identity that has passed its Check, each as its own field.
func (m Manifest) Identity(id *tensor.Identity) Manifest {
	const usualBytes = 1400
	m = slices.Grow(m, usualBytes).token("", "operation token", id.Operation).
		words("", "value epoch", id.ValueEpoch).words("", "placement epoch", id.PlacementEpoch)
	for role, d := range id.Descriptors() {
		name, dtype := tensor.Roles[role], d.DType.String()
		m = m.token(name, " tensor", d.Tensor).token(name, " source", d.Source).
			token(name, " metric", d.Metric).token(name, " frame", d.Frame)
		m = append(m.begin(name, " dtype", formText, len(dtype)), dtype...)
		for axis := range d.Domains {
			m = m.domain(axisNames[role][axis], &d.Domains[axis])
		}
	}
	return m
}

func (m Manifest) domain(axis string, d *tensor.Domain) Manifest {
	m = m.token(axis, " domain", d.Token)
	if d.Dependent() {
		m = m.token(axis, " parent", d.Parent).words(axis, " parent coordinate", d.ParentCoordinate)
	}
	if d.Selected != nil {
		return m.words(axis, " selection", d.Selected...)
	}
	return m.words(axis, " extent, begin, step", d.Extent, d.Begin, d.Step)
}

// Difference returns the first field in which two manifests differ, with both values, as short
// printable text. The field is "" only if they are equal. Any bytes are safe to pass.
func Difference(mine, theirs Manifest) (field, myValue, theirValue string) {
	const absent = "absent"
	for !bytes.Equal(mine, theirs) {
		my, myRest, myOK := mine.next()
		their, theirRest, theirOK := theirs.next()
		switch {
		case !myOK && len(mine) > 0 || !theirOK && len(theirs) > 0:
			return "encoding", describe(mine, myOK), describe(theirs, theirOK)
		case myOK && my.name == their.name && my != their:
			return printable(my.name), my.String(), their.String()
		case my == their:
			mine, theirs = myRest, theirRest
		case !myOK || theirOK && theirRest.has(my.name):
			return printable(their.name), absent, their.String()
		default:
			return printable(my.name), my.String(), absent
		}
	}
	return "", "", ""
}

func describe(rest Manifest, wellFormed bool) string {
	if wellFormed || len(rest) == 0 {
		return "well formed"
	}
	return "damaged"
}

type manifestField struct {
	name, value string
	form        byte
}

// next reads the first field. It accepts only what the appending methods could have written.
func (m Manifest) next() (f manifestField, rest Manifest, ok bool) {
	name, rest, ok := m.counted()
	if !ok || len(name) == 0 || len(rest) == 0 {
		return f, nil, false
	}
	form := rest[0]
	value, rest, ok := rest[1:].counted()
	if !ok {
		return f, nil, false
	}
	return manifestField{name, value, form}, rest, true
}

func (m Manifest) counted() (text string, rest Manifest, ok bool) {
	length, used := binary.Uvarint(m)
	if used <= 0 || used > 1 && m[used-1] == 0 || length > uint64(len(m)-used) {
		return "", nil, false
	}
	end := used + int(length)
	return string(m[used:end]), m[end:], true
}

func (m Manifest) has(name string) bool {
	for f, rest, ok := m.next(); ok; f, rest, ok = rest.next() {
		if f.name == name {
			return true
		}
	}
	return false
}

func (f manifestField) String() string {
	if f.form == formText {
		return printable(f.value)
	}
	var words []uint64
	for b := []byte(f.value); len(b) >= 8; b = b[8:] {
		words = append(words, network.Uint64(b))
	}
	switch {
	case f.form == formInt && len(f.value) == 8:
		return strconv.FormatInt(int64(words[0]), 10)
	case f.form == formToken && len(f.value) == 32:
		return tensor.Token{NamespaceHigh: words[0], NamespaceLow: words[1], Serial: words[2], Revision: words[3]}.String()
	case f.form == formWords && len(f.value)%8 == 0:
		return printable(strings.ReplaceAll(strings.Trim(fmt.Sprint(words), "[]"), " ", ", "))
	}
	return "damaged"
}

// printable returns text as it is where that is safe to show, and otherwise quoted or cut short.
func printable(text string) string {
	const maxBytes = 200
	if text == "" || !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		text = strconv.QuoteToASCII(text)
	}
	if len(text) > maxBytes {
		return strings.ToValidUTF8(text[:maxBytes], "") + "..."
	}
	return text
}
