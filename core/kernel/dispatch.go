package kernel

import (
	"slices"
	"strings"

	"github.com/klauspost/cpuid/v2"

	"vqtc/core/fault"
)

// Sets lists the kernel sets that this processor can run, the fastest first.
var Sets = append(assemblySets(), &portable)

// Named returns the kernel set of that name, or the fastest for "".
func Named(name string) (*Set, error) {
	var names []string
	for _, set := range Sets {
		if wanted := strings.TrimSpace(name); wanted == "" || strings.EqualFold(wanted, set.name) {
			return set, nil
		}
		names = append(names, set.name)
	}
	code := fault.Argument
	if slices.Contains([]string{"avx2", "avx512"}, strings.ToLower(strings.TrimSpace(name))) {
		code = fault.Unsupported
	}
	return nil, fault.New(code, "no kernel %q on this processor, which has %s", name, strings.Join(names, ", "))
}

// cacheBytes is the size of a core's second-level cache, which cpuid may not know.
var cacheBytes = max(cpuid.CPU.Cache.L2, 256<<10)
