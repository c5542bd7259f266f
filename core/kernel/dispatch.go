package kernel

import (
	"slices"
	"strings"

	"github.com/klauspost/cpuid/v2"

	"vqtc/core/fault"
)

// Sets lists the kernel sets that this processor can run, the fastest first.
var Sets = append(assemblySets(), &portable)

// Named returns the kernel set of that name, or for "" the fastest that gives its known answers.
func Named(name string) (*Set, error) {
	var names []string
	for _, set := range Sets {
		wanted := strings.TrimSpace(name)
		switch names = append(names, set.name); {
		case wanted != "" && !strings.EqualFold(wanted, set.name):
		case set.check() == "":
			return set, nil
		case wanted != "" || set == &portable:
			return nil, fault.New(fault.Unsupported, "kernel %q computes wrong values on this processor (%s)", set.name, set.flaw)
		}
	}
	code := fault.Argument
	if slices.Contains([]string{"avx2", "avx512", "neon"}, strings.ToLower(strings.TrimSpace(name))) {
		code = fault.Unsupported
	}
	return nil, fault.New(code, "no kernel %q on this processor, which has %s", name, strings.Join(names, ", "))
}

type cacheSizes struct{ first, second int }

// caches has the sizes of a core's first two levels of data cache, or the least that processors have
// where cpuid does not know them. They steer the blocking, and never a census.
var caches = cacheSizes{max(cpuid.CPU.Cache.L1D, 32<<10), max(cpuid.CPU.Cache.L2, 256<<10)}
