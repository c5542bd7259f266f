//go:build !purego

package wire

import (
	"hash/crc32"

	"github.com/klauspost/cpuid/v2"
)

// hash/crc32 folds a message into one vector, and so waits for each carry-less product in turn. Four
// vectors take half the time, which is a fifth of all that it costs to move a byte between ranks.
const foldBytes = 4 * 64

var (
	folds = cpuid.CPU.Supports(cpuid.AVX512F, cpuid.AVX512VL, cpuid.VPCLMULQDQ)
	// factors carry 16 bytes of a message on by four vectors, by one, and by 16 bytes.
	factors = [3][2]uint64{factorsFor(foldBytes), factorsFor(64), factorsFor(16)}
)

func factorsFor(bytes int) [2]uint64 { return [2]uint64{power(8*bytes + 32), power(8*bytes - 32)} }

// power is x to that exponent modulo the CRC's polynomial, reflected in 33 bits.
func power(exponent int) uint64 {
	value := uint32(1) << 31
	for range exponent {
		value = value>>1 ^ crc32.IEEE*(value&1)
	}
	return uint64(value) << 1
}

// fold reduces whole multiples of foldBytes to 16 bytes that take a state of zero where they take the given one.
//
//go:noescape
func fold(state uint32, data []byte, factors *[3][2]uint64) (rest [16]byte)

// Checksum is crc32.Update with the IEEE polynomial.
func Checksum(crc uint32, data []byte) uint32 {
	if !folds || len(data) < 4*foldBytes {
		return crc32.Update(crc, crc32.IEEETable, data)
	}
	whole, state := len(data)/foldBytes*foldBytes, uint32(0)
	for _, b := range fold(^crc, data[:whole], &factors) {
		state = crc32.IEEETable[byte(state)^b] ^ state>>8
	}
	return crc32.Update(^state, crc32.IEEETable, data[whole:])
}
