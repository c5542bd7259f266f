package wire_test

import (
	"bytes"
	"reflect"
	"slices"
	"strings"
	"testing"

	"vqtc/core/tensor"
	"vqtc/core/wire"
)

var empty wire.Manifest

func TestManifestKnownAnswer(t *testing.T) {
	expectHex(t, empty.Int("rows", -2).Text("a", "bc"), "04 726f7773 69 08 fffffffffffffffe  01 61 73 02 6263")
}

func TestDifferenceNamesTheFirstField(t *testing.T) {
	older, selected, dependent := fixture(), fixture(), fixture()
	older.Right.Source.Revision = 2
	selected.Left.Domains[1].Selected = []uint64{4, 2}
	dependent.Left.Domains[1].Parent = token(9)
	rows := empty.Int("rows", 3)
	for _, c := range []struct {
		mine, theirs wire.Manifest
		want         string
	}{
		{rows, rows, "||"},
		{empty.Int("a", 1).Int("b", -2).Int("c", 3), empty.Int("a", 1).Int("b", 2).Int("c", 4), "b|-2|2"},
		{empty.Text("dtype", "float64"), empty.Text("dtype", "a\nb"), `dtype|float64|"a\nb"`},
		{rows, empty.Int("rows", 3).Int("shift", 1), "shift|absent|1"},
		{rows, nil, "rows|3|absent"},
		{rows, rows[:len(rows)-1], "encoding|well formed|damaged"},
		{empty.Identity(fixture()), empty.Identity(older), "right source|0x1/1@1|0x1/1@2"},
		{empty.Identity(selected), empty.Identity(fixture()), "left axis 1 selection|4, 2|absent"},
		{empty.Identity(fixture()), empty.Identity(dependent), "left axis 1 parent|absent|0x1/9@1"},
	} {
		field, mine, theirs := wire.Difference(c.mine, c.theirs)
		if got := strings.Join([]string{field, mine, theirs}, "|"); got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}

// eachNumber visits every integer within v.
func eachNumber(v reflect.Value, visit func(reflect.Value)) {
	switch v.Kind() {
	case reflect.Struct:
		for _, field := range v.Fields() {
			eachNumber(field, visit)
		}
	case reflect.Slice:
		for _, element := range v.Seq2() {
			eachNumber(element, visit)
		}
	default:
		visit(v)
	}
}

// Reflection finds the fields, so that one added to Identity cannot be left out of the encodings.
func TestEveryPartOfAnIdentityIsEncoded(t *testing.T) {
	id := fixture()
	for _, d := range id.Descriptors() {
		d.Domains[0].Parent, d.Domains[1].Parent = token(8), token(9)
	}
	manifest, packet := empty.Identity(id), sealed(newV1(t, id, layout), rowOne, nil)
	numbers := 0
	eachNumber(reflect.ValueOf(id).Elem(), func(number reflect.Value) {
		numbers++
		flip := func() {
			if number.CanUint() {
				number.SetUint(number.Uint() ^ 1)
			} else {
				number.SetInt(number.Int() ^ 1)
			}
		}
		flip()
		defer flip()
		if field, mine, theirs := wire.Difference(manifest, empty.Identity(id)); field == "" || mine == theirs {
			t.Errorf("number %d: the manifests differ in %q: %q and %q", numbers, field, mine, theirs)
		}
		if codec, err := wire.NewV1(id, layout); err == nil && bytes.Equal(sealed(codec, rowOne, nil), packet) {
			t.Errorf("number %d is not in the v1 header", numbers)
		}
	})
	if numbers < 129 {
		t.Errorf("visited only %d numbers", numbers)
	}
}

func TestTheLargestIdentityLeavesRoomInAManifest(t *testing.T) {
	id := fixture()
	for _, d := range id.Descriptors() {
		d.Domains = slices.Repeat([]tensor.Domain{{Parent: token(9), Selected: make([]uint64, tensor.MaxSelected)}}, 2)
	}
	if size := len(empty.Identity(id)); size > 2560 {
		t.Errorf("it takes %d bytes", size)
	}
}

func BenchmarkManifest(b *testing.B) {
	id, buffer := fixture(), make(wire.Manifest, 0, wire.MaxManifestBytes)
	for b.Loop() {
		buffer.Int("rows", 3).Int("left", 2).Int("right", 3).Text("summation", "pairwise").Identity(id)
	}
}

func BenchmarkIdentityCheck(b *testing.B) {
	id := fixture()
	for b.Loop() {
		if err := id.Check(3, 2, 3, tensor.Complex128); err != nil {
			b.Fatal(err)
		}
	}
}
