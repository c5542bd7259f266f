package plan_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"vqtc/core/budget"
	"vqtc/core/engine"
	"vqtc/core/group"
	"vqtc/core/kernel"
	"vqtc/core/plan"
	"vqtc/core/sim"
	"vqtc/core/tensor"
)

var (
	firstSeed = flag.Int("seed", 0, "first seed")
	seeds     = flag.Int("seeds", 2500, "number of seeds")
)

// whole is a tensor of small integers, on which every order of summation is exact.
type whole struct {
	labels string
	layout tensor.Layout
	values []complex128
}

func (w *whole) at(index map[rune]int) *complex128 {
	flat := 0
	for axis, label := range w.labels {
		flat = flat*w.layout.Shape[axis] + index[label]%w.layout.Shape[axis]
	}
	return &w.values[flat]
}

// visit goes through the indices of a shape in row-major order.
func visit(shape []int, do func(index []int)) {
	index := make([]int, len(shape))
	for range tensor.Volume(shape) {
		do(index)
		for axis := len(shape) - 1; axis >= 0; axis-- {
			if index[axis]++; index[axis] < shape[axis] {
				break
			}
			index[axis] = 0
		}
	}
}

// held lists the indices that a rank has along each axis, straight from the placement's definition.
func (w *whole) held(rank int) (indices [][]int, holds bool) {
	for _, extent := range w.layout.Shape {
		var all []int
		for i := range extent {
			all = append(all, i)
		}
		indices = append(indices, all)
	}
	placement := w.layout.Placement
	place := rank
	for _, s := range slices.Backward(placement.Used()) {
		part, first := place%s.Parts, 0
		for _, size := range s.Sizes[:min(part, len(s.Sizes))] {
			first += size
		}
		indices[s.Axis], place = slices.DeleteFunc(indices[s.Axis], func(i int) bool {
			if s.Block > 0 {
				return (i/s.Block+s.Source)%s.Parts != part
			}
			return i < first || i >= first+s.Sizes[part]
		}), place/s.Parts
	}
	return indices, placement.Everywhere() || placement.Kind == tensor.Root && rank == placement.Root || placement.Kind > tensor.Root && place == 0
}

// local gives a rank's part, with its axes in a random order in memory, and a way to go through it.
func (w *whole) local(rank int, random *rand.Rand) (array tensor.Array, each func(do func(local []float64, global *complex128))) {
	indices, holds := w.held(rank)
	shape, strides, size := make([]int, len(indices)), make([]int, len(indices)), 1
	for _, axis := range random.Perm(len(indices)) {
		shape[axis], strides[axis] = len(indices[axis]), size
		size *= len(indices[axis]) + random.IntN(2)
	}
	if !holds || tensor.Volume(shape) == 0 {
		return array, func(func([]float64, *complex128)) {}
	}
	lanes := w.layout.DType.Lanes()
	memory := make([]float64, size*lanes)
	each = func(do func([]float64, *complex128)) {
		visit(shape, func(index []int) {
			offset, flat := 0, 0
			for axis, i := range index {
				offset, flat = offset+i*strides[axis], flat*w.layout.Shape[axis]+indices[axis][i]
			}
			do(memory[offset*lanes:][:lanes], &w.values[flat])
		})
	}
	each(func(local []float64, global *complex128) { copy(local, []float64{real(*global), imag(*global)}) })
	return tensor.Array{Data: unsafe.Pointer(&memory[0]), DType: w.layout.DType, Shape: shape, Strides: strides}, each
}

func (w *whole) fill(random *rand.Rand) {
	w.values = make([]complex128, tensor.Volume(w.layout.Shape))
	for i := range w.values {
		w.values[i] = complex(float64(random.IntN(9)-4), float64((random.IntN(9)-4)*(w.layout.DType.Lanes()-1)))
	}
}

func drawSizes(random *rand.Rand, extent, parts int) []int {
	sizes := make([]int, parts)
	for left := extent; left > 0; {
		size := min(left, []int{256, 1 + random.IntN(extent), 1 + random.IntN(1+extent/parts)}[random.IntN(3)])
		sizes[random.IntN(parts)] += size
		left -= size
	}
	return sizes
}

func drawPlacement(random *rand.Rand, shape []int, ranks int, like tensor.Placement) tensor.Placement {
	p := tensor.Placement{Kind: min(tensor.PlacementKind(1+(random.IntN(8)+1)/2), tensor.Root+tensor.PlacementKind(min(len(shape), 2))), Root: random.IntN(ranks)}
	axes := random.Perm(len(shape))
	if random.IntN(2) == 0 {
		slices.Sort(axes)
	}
	for i := range p.Used() {
		s := tensor.AxisSplit{Axis: axes[i], Parts: ranks}
		if p.Kind == tensor.Grid && i == 0 || random.IntN(6) == 0 {
			s.Parts = 1 + random.IntN(ranks)
		}
		switch even := tensor.EvenSplit(shape[s.Axis], s.Parts); random.IntN(4) {
		case 0:
			s.Block, s.Source = 1+random.IntN(1+shape[s.Axis]/3), random.IntN(s.Parts)*random.IntN(2)
		case 1:
			s.Sizes = drawSizes(random, shape[s.Axis], s.Parts)
		default:
			for part := range s.Parts {
				s.Sizes = append(s.Sizes, even.Count(part))
			}
		}
		if theirs := like.Splits[i]; len(like.Used()) > i && s.Parts == theirs.Parts && theirs.Block > 0 && random.IntN(2) == 0 {
			s.Block, s.Source, s.Sizes = theirs.Block, theirs.Source, nil
		}
		p.Splits[i], ranks = s, ranks/s.Parts
	}
	return p
}

var patterns = []string{
	"ik,kj->ij", "ki,kj->ij", "kia,kjb->ijab", "kil,kjl->ij", "bik,bjk->bij", "kli,lkj->ji", "ik,k->i", "k,k->", "kl,kl->", "i,j->ij",
	"bk,bk->b", "bi,bi->ib", "iik,kj->ji", "kki,kj->ij", "ij->ji", "iaj->jia", "ii->i", "kk->", "kil->i", "i->i", "->", ",ij->ij",
}

func drawTensors(random *rand.Rand, ranks int) (subscripts string, tensors []*whole, same bool) {
	subscripts = patterns[random.IntN(len(patterns))]
	long := []int{3, 40, 300, 1500}[random.IntN(4)]
	extents := map[rune]int{'k': 1 + random.IntN(long), 'l': 1 + random.IntN(9), 'a': 1 + random.IntN(4), 'b': 1 + random.IntN(4)}
	if strings.Contains(subscripts, "kk") {
		extents['k'] = 1 + random.IntN(20)
	} else if strings.Contains(subscripts, "l") && long == 40 { // long runs of an inner label
		extents['k'], extents['l'] = 2+random.IntN(3), 520*ranks+random.IntN(900)
	} else if strings.Contains(subscripts, "l") {
		extents['k'] = 1 + extents['k']/4
	}
	extents['i'], extents['j'] = 1+random.IntN(11), 1+random.IntN(11)
	if same = random.IntN(2) == 0 && slices.Contains(patterns[1:5], subscripts); same {
		extents['j'], extents['b'] = extents['i'], extents['a']
	}
	terms := strings.Split(strings.Replace(subscripts, "->", ",", 1), ",")
	var like tensor.Placement
	var slabs []int // the commonest placement in practice: both operands alike along k
	along := 'k'
	if extents['l'] > 500 {
		extents['i'], extents['j'], along, slabs = min(extents['i'], 3), min(extents['j'], 3), 'l', drawSizes(random, extents['l']-520*ranks, ranks)
		for part := range slabs {
			slabs[part] += 520
		}
	} else if random.IntN(4) == 0 {
		slabs = drawSizes(random, extents['k'], ranks)
	} else if strings.Contains(subscripts, "l") && random.IntN(2) == 0 { // short runs of an inner label
		extents['l'] = ranks + random.IntN(1+1500/extents['k'])
		along, slabs = 'l', drawSizes(random, extents['l']-ranks, ranks)
		for part := range slabs {
			slabs[part]++
		}
	}
	for i, labels := range terms {
		w := &whole{labels: labels, layout: tensor.Layout{DType: tensor.DType(random.IntN(2))}}
		for _, label := range labels {
			extent := extents[label]
			if i == 1 && len(terms) == 3 && !same && strings.ContainsRune(terms[0], label) && random.IntN(12) == 0 {
				extent = 1
			}
			w.layout.Shape = append(w.layout.Shape, extent)
		}
		if i == len(terms)-1 {
			w.layout.DType = min(tensors[0].layout.DType, tensors[i-1].layout.DType)
		}
		w.layout.Placement = drawPlacement(random, w.layout.Shape, ranks, like)
		if axis := strings.IndexRune(labels, along); slabs != nil && axis >= 0 && w.layout.Shape[axis] == extents[along] {
			w.layout.Placement = tensor.Placement{Kind: tensor.SplitAxis, Splits: [2]tensor.AxisSplit{{Axis: axis, Parts: ranks, Sizes: slabs}}}
		}
		if w.fill(random); same && i == 1 {
			w.layout, w.values = tensors[0].layout, tensors[0].values
		}
		tensors, like = append(tensors, w), w.layout.Placement
	}
	return subscripts, tensors, same
}

func expected(operands []*whole, out *whole, conjugate [2]bool, beta complex128) *whole {
	want := &whole{out.labels, out.layout, slices.Clone(out.values)}
	for i := range want.values {
		want.values[i] *= beta
	}
	var labels []rune
	var shape []int
	for _, w := range operands {
		for axis, label := range w.labels {
			if !slices.Contains(labels, label) {
				labels, shape = append(labels, label), append(shape, w.layout.Shape[axis])
			}
		}
	}
	index := map[rune]int{}
	visit(shape, func(digits []int) {
		for i, label := range labels {
			index[label] = digits[i]
		}
		product := complex128(1)
		for i, w := range operands {
			if value := *w.at(index); conjugate[i] {
				product *= complex(real(value), -imag(value))
			} else {
				product *= value
			}
		}
		*want.at(index) += product
	})
	return want
}

// shrink makes tiles and messages so small that a small problem needs many of them.
func shrink(s plan.Schedule, random *rand.Rand) plan.Schedule {
	s.Tile, s.Fragment, s.Window, s.Ahead = slices.Clone(s.Tile), 2+2*random.IntN(40), 1+random.IntN(3), 1+random.IntN(3)
	s.SumWindow = 1 + random.IntN(3)
	for label, extent := range s.Tile {
		if size := 1 + random.IntN(extent); !s.Triangular || s.Labels[label].Role == kernel.Batch {
			s.Tile[label] = size
		} else if s.Labels[label].Role == kernel.Row && (extent%size == 0 || extent == s.Labels[label].Extent) {
			s.Tile[label], s.Tile[s.Twin(label)] = size, size
		}
	}
	if s.Abreast > 0 {
		s.Abreast = 1 + random.IntN(6)
	}
	if random.IntN(3) == 0 {
		s.Panel = tensor.Leaf << random.IntN(2)
	}
	return s
}

func runSeed(seed int) (about string, err error) {
	random := rand.New(rand.NewPCG(uint64(seed), 1))
	ranks := 1 + random.IntN(8)
	subscripts, tensors, same := drawTensors(random, ranks)
	operands, out := tensors[:len(tensors)-1], tensors[len(tensors)-1]
	options := plan.Options{Conjugate: [2]bool{random.IntN(2) == 0, random.IntN(2) == 0}, Compensated: random.IntN(5) == 0}
	var layouts []tensor.Layout
	for _, w := range operands {
		layouts = append(layouts, w.layout)
	}
	einsum, err := plan.NewEinsum(subscripts, layouts, out.layout.Placement, ranks, options)
	if err != nil {
		return subscripts, err
	}
	stage := einsum.Single
	all := slices.DeleteFunc(stage.AllSchedules(), func(s plan.Schedule) bool { return s.Triangular && !same })
	if relaying := slices.DeleteFunc(slices.Clone(all), func(s plan.Schedule) bool { return !s.Relays }); len(relaying) > 0 && random.IntN(2) == 0 {
		all = relaying // they are few, and have the most to get wrong
	}
	schedule := all[random.IntN(len(all))]
	if random.IntN(4) > 0 {
		schedule = shrink(schedule, random)
	}
	about = fmt.Sprintf("%s on %d ranks, %v -> %v, %+v: %v", subscripts, ranks, layouts, out.layout, options, &schedule)
	beta := complex(float64(random.IntN(2)), 0)
	want := expected(operands, out, options.Conjugate, beta)

	var failures []error
	err = sim.New(ranks, uint64(seed)).Run(func(rank *sim.Rank) {
		g, part := group.New(rank, group.Settings{Getenv: os.Getenv, Warn: func(string) {}}), schedule.Part(rank.Rank())
		defer g.Close()
		setup := engine.Setup{Part: part, Sizes: part.Sizes(), Threads: 1, Codec: part.Codec(1), Link: g, Kernels: kernel.Sets[seed%len(kernel.Sets)]}
		setup.Census, setup.Target = part.Census(&setup.Sizes, 1, 0), kernel.Target{DType: out.layout.DType, Alpha: 1, Beta: beta}
		setup.Memory, _ = new(budget.Ledger).Reserve(setup.Census)
		defer setup.Memory.Release()
		for side, input := range stage.Inputs {
			if setup.Arrays[side] = tensor.ArrayOf([]float64{1}); input >= 0 {
				setup.Arrays[side], _ = operands[input].local(rank.Rank(), random)
			}
		}
		if same {
			setup.Arrays[1] = setup.Arrays[0]
		}
		var each func(func([]float64, *complex128))
		got := *out
		setup.Arrays[plan.Out], each = got.local(rank.Rank(), random)
		run := engine.New(setup)
		defer run.Close()
		if _, err := g.Conclude(g.Run(run)); err != nil {
			failures = append(failures, err)
			return
		}
		got.values = want.values
		each(func(local []float64, global *complex128) {
			if !slices.Equal(local, []float64{real(*global), imag(*global)}[:len(local)]) {
				failures = append(failures, fmt.Errorf("rank %d has %v for %v", rank.Rank(), local, *global))
			}
		})
		counted := part.Traffic()
		if !schedule.Triangular && !schedule.InTurn && !strings.Contains(about, "rounds") && (int(counted.Sent) != run.SentBytes || int(counted.Received) != run.ReceivedBytes) {
			failures = append(failures, fmt.Errorf("rank %d moved %d and %d bytes, but counted %+v", rank.Rank(), run.SentBytes, run.ReceivedBytes, counted))
		}
	})
	if len(failures) > 0 {
		return about, failures[0]
	}
	return about, err
}

// The cost model picks few of the schedules on problems this small, so all are run here.
func TestEveryScheduleGivesTheProductWithinItsCensus(t *testing.T) {
	if testing.Short() {
		*seeds /= 10
	}
	for seed, failed := *firstSeed, 0; seed < *firstSeed+*seeds && failed < 6; seed++ {
		if about, err := runSeed(seed); err != nil {
			t.Errorf("seed %d: %v\n%s", seed, err, about)
			failed++
		}
	}
}
