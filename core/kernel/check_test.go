package kernel

import (
	"slices"
	"strings"
	"testing"
)

func TestEverySetGivesItsKnownAnswers(t *testing.T) {
	for _, set := range Sets {
		if named, err := Named(set.name); named != set {
			t.Error(err)
		}
	}
}

func TestAFlawedSetIsNeverUsed(t *testing.T) {
	flawed := &Set{name: "flawed", lanes: portable.lanes, narrow: portable.narrow, turned: portable.turned, outer: portable.outer}
	flawed.outer.kernels = slices.Clone(flawed.outer.kernels)
	flawed.outer.kernels[2][1] = func(t *tile) {
		outerPortable(t)
		*(*uint64)(t.out) ^= 1
	}
	sound := Sets
	defer func() { Sets = sound }()
	Sets = append([]*Set{flawed}, sound...)
	if set, err := Named(""); set != sound[0] {
		t.Errorf("the default is not the fastest sound set: %v", err)
	}
	if _, err := Named("flawed"); err == nil || !strings.Contains(err.Error(), "outer tile of 3 rows") {
		t.Errorf("asking for it by name gives %v", err)
	}
}

func BenchmarkKnownAnswers(b *testing.B) {
	for b.Loop() {
		Sets[0].findFlaw()
	}
}
