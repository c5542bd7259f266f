package node

import (
	"math"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"vqtc/core/fault"
)

// ParseBytes reads a positive size as people type it. KiB, MiB and so on are powers of 1024; K, KB
// and so on are powers of 1000.
func ParseBytes(text string) (int, error) {
	plain := strings.TrimSpace(text)
	if number, err := strconv.ParseFloat(plain, 64); err == nil && strings.ContainsAny(plain, "eE") {
		plain = strconv.FormatFloat(number, 'f', -1, 64)
	}
	size, err := humanize.ParseBytes(plain)
	// humanize drops commas, and would read "1,5GB" as 15 GB.
	if err != nil || size == 0 || size > math.MaxInt || strings.Contains(plain, ",") {
		return 0, fault.New(fault.Argument,
			`%.64q is not a size from 1 byte to under 8 EiB; write it like "2GiB", "2 gb", "512M" or "4e9"`, text)
	}
	return int(size), nil
}
