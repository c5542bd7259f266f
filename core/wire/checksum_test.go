package wire

import (
	"hash/crc32"
	"math/rand/v2"
	"testing"
)

func TestChecksumIsTheStandardCRC(t *testing.T) {
	data := make([]byte, 5000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	for first := range data {
		if got, want := Checksum(uint32(first), data[first:]), crc32.Update(uint32(first), crc32.IEEETable, data[first:]); got != want {
			t.Fatalf("%d bytes have the CRC %08x, want %08x", len(data)-first, got, want)
		}
	}
}
