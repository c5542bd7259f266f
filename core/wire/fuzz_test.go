package wire_test

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"vqtc/core/fault"
	"vqtc/core/wire"
)

// FuzzOpen checks that Open accepts exactly the messages that Seal can write.
func FuzzOpen(f *testing.F) {
	codecs := map[bool]wire.Codec{true: formats["v1"](f, fixture()), false: formats["bulk"](f, fixture())}
	for v1, codec := range codecs {
		f.Add(v1, false, 1, uint8(12), sealed(codec, rowOne, product))
		f.Add(v1, true, 0, uint8(0), sealed(codec, rowOne, nil))
	}
	f.Fuzz(func(t *testing.T, v1, mendCRC bool, row int, values uint8, input []byte) {
		codec, e, message := codecs[v1], rowOne, slices.Clone(input)
		e.First = row
		header := codec.HeaderBytes()
		// A mended CRC lets the fuzzer reach the checks that lie behind it.
		if mendCRC && len(message) >= header {
			at, covered := 4, message[8:]
			if v1 {
				at, covered = header-4, message[header:]
			}
			binary.BigEndian.PutUint32(message[at:], crc32.ChecksumIEEE(covered))
		}
		before := slices.Clone(message)
		sealable := false
		if len(message) == header+8*int(values) {
			again := slices.Clone(message)
			for word := range slices.Chunk(again[header:], 8) {
				if v1 {
					binary.NativeEndian.PutUint64(word, binary.BigEndian.Uint64(word))
				}
			}
			codec.Seal(again, e)
			sealable = bytes.Equal(again, message)
		}
		err := fault.From(codec.Open(message, e, 8*int(values)), 0)
		if (err == nil) != sealable {
			t.Fatalf("sealable is %v, but Open gives %v", sealable, err)
		}
		if err == nil {
			codec.Seal(message, e)
		} else if err.Code != fault.Message || !strings.Contains(err.Text, ": its ") {
			t.Fatalf("the refusal is %#v", err)
		}
		if !bytes.Equal(message, before) {
			t.Fatal("the message changed")
		}
	})
}

func FuzzDifference(f *testing.F) {
	other := fixture()
	other.Left.Domains[1].Selected = []uint64{1, 0}
	f.Add([]byte(empty.Identity(fixture())), []byte(empty.Identity(other)))
	f.Add([]byte(empty.Int("rows", 3).Text("a", "b")), []byte(empty.Int("rows", 3).Text("a", "c")))
	f.Add([]byte("\x01as\x00"), []byte("\x81\x00as\x00")) // one field, with its length written in two ways
	f.Fuzz(func(t *testing.T, mine, theirs []byte) {
		field, my, their := wire.Difference(mine, theirs)
		if (field == "") != bytes.Equal(mine, theirs) {
			t.Fatalf("the field is %q", field)
		}
		all := field + my + their
		if len(all) > 700 || !utf8.ValidString(all) || strings.ContainsFunc(all, func(r rune) bool { return !strconv.IsPrint(r) }) {
			t.Fatalf("unfit for an error message: %q", all)
		}
	})
}
