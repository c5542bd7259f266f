//go:build !amd64 || purego

package wire

import "hash/crc32"

// Checksum is crc32.Update with the IEEE polynomial.
func Checksum(crc uint32, data []byte) uint32 { return crc32.Update(crc, crc32.IEEETable, data) }
