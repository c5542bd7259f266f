package wire_test

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"testing"

	"vqtc/core/fault"
	"vqtc/core/tensor"
	"vqtc/core/wire"
)

func token(serial uint64) tensor.Token {
	return tensor.Token{NamespaceLow: 1, Serial: serial, Revision: 1}
}

// fixture is the identity of T = L^T R, where L is 3 x 2 and R is 3 x 3.
func fixture() *tensor.Identity {
	domain := func(serial, extent uint64) tensor.Domain {
		return tensor.Domain{Token: token(serial), Extent: extent, Step: 1}
	}
	matrix := func(serial uint64, domains ...tensor.Domain) tensor.Descriptor {
		return tensor.Descriptor{Tensor: token(serial), Source: token(1), Metric: token(1), Frame: token(1), Domains: domains}
	}
	p, a, b := domain(1, 3), domain(2, 2), domain(3, 3)
	return &tensor.Identity{Operation: token(1), ValueEpoch: 7, PlacementEpoch: 1,
		Left: matrix(1, p, a), Right: matrix(2, p, b), Output: matrix(3, a, b)}
}

var (
	layout = wire.Layout{Ranks: 4, Active: 3}
	rowOne = wire.Envelope{Content: wire.Partial, First: 1, Count: 1, Sender: 1}
	// The fixture's product for row 1.
	product = []float64{-5, -5, -2, 6, 7, -6, -5, 15, 14, -2, -19, -8}
	formats = map[string]func(testing.TB, *tensor.Identity) wire.Codec{
		"v1":   func(t testing.TB, id *tensor.Identity) wire.Codec { return newV1(t, id, layout) },
		"bulk": func(_ testing.TB, id *tensor.Identity) wire.Codec { return wire.NewBulk(id, 5) },
	}
)

const productBytes = 96

func newV1(t testing.TB, id *tensor.Identity, l wire.Layout) wire.Codec {
	t.Helper()
	codec, err := wire.NewV1(id, l)
	if err != nil {
		t.Fatal(err)
	}
	return codec
}

func native(values []float64) []byte {
	b, _ := binary.Append(nil, binary.NativeEndian, values)
	return b
}

func sealed(codec wire.Codec, e wire.Envelope, values []float64) []byte {
	message := append(bytes.Repeat([]byte{0xAA}, codec.HeaderBytes()), native(values)...)
	codec.Seal(message, e)
	return message
}

func expectHex(t *testing.T, got []byte, want string) {
	t.Helper()
	if want = strings.Join(strings.Fields(want), ""); hex.EncodeToString(got) != want {
		t.Errorf("got\n%x\nwant\n%s", got, want)
	}
}

func expectRefusal(t *testing.T, codec wire.Codec, message []byte, phrase string) {
	t.Helper()
	before := slices.Clone(message)
	err := fault.From(codec.Open(message, rowOne, productBytes), 0)
	if err == nil || err.Code != fault.Message || err.Row != 1 || !strings.Contains(err.Text, phrase) {
		t.Errorf("got %v, want %q", err, phrase)
	}
	if !bytes.Equal(message, before) {
		t.Error("Open changed a message that it refused")
	}
}

// These spell out the format in hexadecimal. The CRCs below come from zlib.
func hexWords(words ...uint64) string {
	var text strings.Builder
	for _, word := range words {
		fmt.Fprintf(&text, "%016x", word)
	}
	return text.String()
}

func hexToken(kind int, serial uint64) string {
	return fmt.Sprintf("%04x", kind) + hexWords(0, 1, serial, 1)
}

func hexAffine(serial, extent uint64) string {
	return hexToken(1, serial) + "00 00" + hexWords(extent, 0, 1)
}

func hexMatrix(serial uint64, domains string) string {
	return "0002" + hexWords(0, 1, serial) + "0001" + hexWords(1) + "0002 0002" +
		hexToken(3, 1) + hexToken(4, 1) + hexToken(5, 1) + domains
}

func TestV1KnownAnswer(t *testing.T) {
	p, a, b := hexAffine(1, 3), hexAffine(2, 2), hexAffine(3, 3)
	afterMagic := "0001 0389" + hexToken(6, 1) + hexWords(7) + hexMatrix(1, p+a) + hexMatrix(2, p+b) + hexMatrix(3, a+b) +
		"00000004 00000003 00000000 00000000" + hexWords(1) + "ffffffffffffffff 00" +
		hexWords(1, 2) + "00000001 00000000" + hexWords(96) + "7aa515a2" + `
		c014000000000000 c014000000000000 c000000000000000 4018000000000000 401c000000000000 c018000000000000
		c014000000000000 402e000000000000 402c000000000000 c000000000000000 c033000000000000 c020000000000000`
	for content, magic := range map[wire.Content]string{wire.Partial: "VQTC", wire.LeftRows: "VQTL", wire.RightRows: "VQTR"} {
		e := rowOne
		e.Content = content
		expectHex(t, sealed(newV1(t, fixture(), layout), e, product), hex.EncodeToString([]byte(magic))+afterMagic)
	}
}

func TestV1KnownAnswerWithEveryOption(t *testing.T) {
	id := fixture()
	ragged := tensor.Domain{Token: token(2), Parent: token(9), ParentCoordinate: 5, Extent: 2, Selected: []uint64{8, 3}, Step: 77}
	id.Left.Domains[1], id.Output.Domains[0] = ragged, ragged
	id.Right.Domains[1].Begin, id.Right.Domains[1].Step = 10, 4
	id.Output.Domains[1], id.Operation.NamespaceHigh, id.Operation.Revision, id.PlacementEpoch = id.Right.Domains[1], 11, 12, 13
	codec := newV1(t, id, wire.Layout{Ranks: 5, Active: 4, Shift: 3, OutputOwner: 2, WorkLimit: 21, Adjoint: true})
	p := hexAffine(1, 3)
	a := hexToken(1, 2) + "01" + hexToken(1, 9) + hexWords(5) + "01" + hexWords(2, 8, 3)
	b := hexToken(1, 3) + "00 00" + hexWords(3, 10, 4)
	expectHex(t, sealed(codec, wire.Envelope{Content: wire.Partial, Sender: 3, Receiver: 2}, nil),
		"56515443 0001 03dd 0006"+hexWords(11, 1, 1, 12, 7)+hexMatrix(1, p+a)+hexMatrix(2, p+b)+hexMatrix(3, a+b)+
			"00000005 00000004 00000003 00000002"+hexWords(13, 21)+"01"+hexWords(0, 1)+"00000003 00000002"+hexWords(0)+"00000000")
}

func TestBulkKnownAnswer(t *testing.T) {
	e := wire.Envelope{Content: wire.Partial, First: 256, Count: 128, Offset: 3, Sender: 1, Receiver: fault.None}
	expectHex(t, sealed(wire.NewBulk(fixture(), 5), e, []float64{1.5}),
		"56515442 6e7af902 0001 0080 01"+hexWords(5)+hexToken(6, 1)+hexWords(7, 1, 256)+"02"+hexWords(3, 128)+
			"00000001 ffffffff"+hexWords(8, 0, 0)+"000000000000f83f")
}

func TestV1Refusals(t *testing.T) {
	real, huge := fixture(), fixture()
	real.Output.DType = tensor.Float64
	for _, d := range huge.Descriptors() {
		d.Domains = slices.Repeat([]tensor.Domain{{Extent: 16, Selected: make([]uint64, 16)}}, 8)
	}
	for _, c := range []struct {
		id   *tensor.Identity
		l    wire.Layout
		code fault.Code
	}{
		{real, layout, fault.Unsupported}, {huge, layout, fault.Limit},
		{fixture(), wire.Layout{Ranks: 1 << 32, Active: 1}, fault.Argument},
		{fixture(), wire.Layout{Ranks: 2, Active: 3}, fault.Argument},
		{fixture(), wire.Layout{Ranks: 2, Active: 2, Shift: -1}, fault.Argument},
		{fixture(), wire.Layout{Ranks: 2, Active: 2, OutputOwner: 2}, fault.Argument},
	} {
		if _, err := wire.NewV1(c.id, c.l); err == nil || fault.From(err, 0).Code != c.code {
			t.Errorf("%+v: got %v, want code %d", c.l, err, c.code)
		}
	}
}

func TestOpenUndoesSealWithoutAllocating(t *testing.T) {
	for name, format := range formats {
		codec := format(t, fixture())
		message := append(make([]byte, codec.HeaderBytes()), native(product)...)
		allocations := testing.AllocsPerRun(10, func() {
			codec.Seal(message, rowOne)
			if err := codec.Open(message, rowOne, productBytes); err != nil {
				t.Fatal(err)
			}
		})
		if payload := message[codec.HeaderBytes():]; allocations != 0 || !bytes.Equal(payload, native(product)) {
			t.Errorf("%s: %v allocations, payload %x", name, allocations, payload)
		}
	}
}

func TestEveryChangedBitAndLengthIsRefused(t *testing.T) {
	for name, format := range formats {
		codec := format(t, fixture())
		good := sealed(codec, rowOne, product)
		for at := range good {
			for bit := range 8 {
				message, phrase := slices.Clone(good), "damaged"
				message[at] ^= 1 << bit
				if name == "v1" && at < codec.HeaderBytes() {
					phrase = "" // v1's CRC leaves out the header, so damage there can look like anything
				}
				expectRefusal(t, codec, message, phrase)
			}
			expectRefusal(t, codec, good[:at], "damaged message: its length")
		}
		expectRefusal(t, codec, append(good, 0), "damaged message: its length")
	}
}

func TestAWholeButWrongMessageIsExplained(t *testing.T) {
	type id = tensor.Identity
	type envelope = wire.Envelope
	for _, c := range []struct {
		only, phrase string
		change       func(*id, *envelope)
	}{
		{"", "duplicate message", func(_ *id, e *envelope) { e.First = 0 }},
		{"", "missing message", func(_ *id, e *envelope) { e.First = 256 }},
		{"", "misdirected message: its sender is 2, not 1", func(_ *id, e *envelope) { e.Sender = 2 }},
		{"", "misdirected message: its receiver is 3, not 0", func(_ *id, e *envelope) { e.Receiver = 3 }},
		{"", "stale epoch: its value epoch is 6, not 7", func(i *id, _ *envelope) { i.ValueEpoch = 6 }},
		{"", "undeclared epoch: its placement epoch is 2, not 1", func(i *id, _ *envelope) { i.PlacementEpoch = 2 }},
		{"", "operation token", func(i *id, _ *envelope) { i.Operation.Serial = 2 }},
		{"v1", "left descriptor", func(i *id, _ *envelope) { i.Left.Source.Revision = 2 }},
		{"v1", "right descriptor", func(i *id, _ *envelope) { i.Right.Domains[1].Token.Revision = 2 }},
		{"v1", "output descriptor", func(i *id, _ *envelope) { i.Output.Frame.Serial = 2 }},
		{"v1", "foreign message: its magic", func(_ *id, e *envelope) { e.Content = wire.LeftRows }},
		{"bulk", "its content", func(_ *id, e *envelope) { e.Content = wire.LeftRows }},
		{"bulk", "missing message: its offset is 1, not 0", func(_ *id, e *envelope) { e.Offset = 1 }},
		{"bulk", "row count", func(_ *id, e *envelope) { e.Count = 2 }},
	} {
		for name, format := range formats {
			if c.only == "" || c.only == name {
				theirs, e := fixture(), rowOne
				c.change(theirs, &e)
				expectRefusal(t, format(t, fixture()), sealed(format(t, theirs), e, product), c.phrase)
			}
		}
	}
	bulk := wire.NewBulk(fixture(), 5)
	expectRefusal(t, bulk, sealed(wire.NewBulk(fixture(), 4), rowOne, product[:2]), "stale epoch: its operation number is 4, not 5")
	expectRefusal(t, bulk, sealed(bulk, rowOne, product[:2]), "payload length is 16, not 96")
}

func BenchmarkSealAndOpen(b *testing.B) {
	for name, format := range formats {
		for _, payloadBytes := range []int{96, 1 << 18} {
			codec := format(b, fixture())
			message := make([]byte, codec.HeaderBytes()+payloadBytes)
			b.Run(fmt.Sprint(name, "/", payloadBytes), func(b *testing.B) {
				b.SetBytes(int64(payloadBytes))
				for b.Loop() {
					codec.Seal(message, rowOne)
					if err := codec.Open(message, rowOne, payloadBytes); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
