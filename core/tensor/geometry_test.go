package tensor_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"vqtc/core/tensor"
)

// The model is the design's rule itself: two neighbours merge once they are siblings.
func TestTheStackIsWhatMergingSiblingsLeaves(t *testing.T) {
	type node struct{ level, index int }
	for leaves := 1; leaves <= 70; leaves++ {
		tree := tensor.Tree(leaves)
		for start := range leaves {
			var stack []node
			deepest := 0
			for leaf := start; leaf < leaves; leaf++ {
				top := node{0, leaf}
				for {
					if last := len(stack) - 1; top.index%2 == 1 && last >= 0 && stack[last] == (node{top.level, top.index - 1}) {
						stack = stack[:last]
					} else if top.index%2 == 1 || (top.index+1)<<top.level < leaves || top.index == 0 {
						break // neither merged nor promoted
					}
					top = node{top.level + 1, top.index / 2}
				}
				stack = append(stack, top)
				deepest = max(deepest, len(stack))
				if got := tree.Height(start, leaf+1); got != len(stack) {
					t.Fatalf("%d leaves, from %d to %d: height %d, want %d", leaves, start, leaf+1, got, len(stack))
				}
				if got := tree.Depth(start, leaf+1); got != deepest {
					t.Fatalf("%d leaves, from %d to %d: depth %d, want %d", leaves, start, leaf+1, got, deepest)
				}
			}
		}
	}
}

func TestRunsCoverASelectionOnceAndKnowTheirPositions(t *testing.T) {
	for seed := range uint64(3000) {
		random := rand.New(rand.NewPCG(seed, 0))
		extent := 1 + random.IntN(400)
		selection, want := tensor.All(extent), make([]int, extent)
		for i := range want {
			want[i] = i
		}
		span := tensor.Span{First: random.IntN(extent), End: extent - random.IntN(1+extent/4)}
		selection.Clip(span)
		want = slices.DeleteFunc(want, func(i int) bool { return i < span.First || i >= span.End })
		for range random.IntN(4) {
			parts, block := 1+random.IntN(4), 1+random.IntN(7)
			split, part := tensor.CyclicSplit(extent, parts, block), random.IntN(parts)
			selection.Keep(&split, part)
			want = slices.DeleteFunc(want, func(i int) bool { return i/block%parts != part })
		}
		got := make([]int, selection.Count())
		for run := range selection.Runs {
			for repeat := range run.Repeats {
				for i := range run.Len() {
					got[run.Position+repeat*run.PerPeriod+i] += run.First + repeat*run.Period + i
				}
			}
		}
		if !slices.Equal(got, want) || len(want) > 0 && selection.Lowest() != want[0] {
			t.Fatalf("seed %d: got %v, want %v", seed, got, want)
		}
	}
}
