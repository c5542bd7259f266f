package main

import (
	"math/rand/v2"
	"testing"

	"vqtc/core/budget"
	"vqtc/tests/hosting/caller"
)

func script(seed int) []byte {
	bytes := make([]byte, 1500)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)}).Read(bytes)
	return bytes
}

func run(t *testing.T, bytes []byte, tally caller.Tally) {
	before := budget.MappedBytes()
	caller.Run(bytes, tally)
	if leaked := budget.MappedBytes() - before; leaked != 0 {
		t.Fatalf("%d bytes are still mapped after every handle was ended", leaked)
	}
}

func FuzzCalls(f *testing.F) {
	for seed := range 32 {
		f.Add(script(seed))
	}
	f.Fuzz(func(t *testing.T, bytes []byte) { run(t, bytes, caller.Tally{}) })
}

func TestRandomCallsGetPastEveryCheck(t *testing.T) {
	tally := caller.Tally{}
	for seed := range 1000 {
		run(t, script(seed), tally)
	}
	for _, name := range caller.Names() {
		if tally[name][true] == 0 {
			t.Errorf("%s never succeeded in %d calls", name, tally[name][false])
		}
	}
}
