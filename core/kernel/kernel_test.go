package kernel

import (
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"

	"pgregory.net/rapid"

	"vqtc/core/ints"
	"vqtc/core/tensor"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line can still choose another
	_ = flag.Set("rapid.nofailfile", "true")
	_ = flag.Set("rapid.checks", "20")
	if flag.Parse(); testing.Short() {
		_ = flag.Set("rapid.checks", "8")
	}
	m.Run()
}

// example is a random product: out[batch, rows, columns] = sum of left*right.
type example struct {
	groups   [3]string // by role
	summed   string
	extents  map[rune]int
	arrays   [3]*array
	product  Product
	team     *Team
	describe string
}

func (e *example) size(labels string) int {
	count := 1
	for _, label := range labels {
		count *= e.extents[label]
	}
	return count
}

func drawExample(t *rapid.T, random *rand.Rand, set *Set, whole bool) *example {
	e := &example{extents: map[rune]int{}}
	some := func(labels string, chance, most int) string {
		labels = labels[:random.IntN(len(labels)+1)*ints.Bit(random.IntN(chance) == 0)]
		for _, label := range labels {
			extent := 1 + random.IntN(1+int(math.Pow(float64(most), 1/float64(len(labels)))))
			e.extents[label] = []int{extent, extent, ints.RoundUp(extent, 8)}[random.IntN(3)]
		}
		return labels
	}
	terms := [...]float64{6e5, 1e5}[ints.Bit(testing.Short())]
	e.summed = some("klm", 1, []int{9, 70, 600, 5000}[random.IntN(4)])
	side := int(math.Sqrt(terms / float64(e.size(e.summed)+30)))
	e.groups[Batch] = some("bc", 2, min(side, 60))
	side = 1 + int(float64(side)/math.Sqrt(float64(e.size(e.groups[Batch]))))
	e.groups[Row], e.groups[Column] = some("def", 1, side), some("ghi", 1, side)
	switch random.IntN(8) {
	case 0, 1:
		if e.groups[Batch] != "" {
			e.groups[Row], e.groups[Column] = "", ""
		}
	case 3: // a few rows against long ones of the other operand
		e.summed, e.groups = "k", [3]string{"", "d"[:random.IntN(2)], "gh"}
		e.extents['k'], e.extents['d'], e.extents['g'], e.extents['h'] = 60+random.IntN(int(terms/5000)), 1+random.IntN(5), 20+random.IntN(20), 16+random.IntN(30)
	case 2: // a long sum with too few values to fill a vector
		e.summed, e.groups = "kl", [3]string{"b"[:random.IntN(2)], "d"[:random.IntN(2)], ""}
		e.extents['k'], e.extents['l'], e.extents['b'], e.extents['d'] = 20+random.IntN(int(terms/2000)), 40+random.IntN(300), 2, 2+random.IntN(2)
	}
	symmetric := random.IntN(4) == 0 && e.groups[Row] != ""
	parts := [2]int{1 + random.IntN(2), 1 + random.IntN(2)}
	if !whole || symmetric {
		parts[Right] = max(parts[Left], parts[Right]*ints.Bit(!symmetric))
	}
	for side := range parts {
		e.arrays[side] = drawArray(t, random, e.groups[Batch]+e.groups[Row+Role(side)]+e.summed, e.extents, parts[side], true)
	}
	if symmetric {
		twin := *e.arrays[Left]
		e.arrays[Right], e.groups[Column] = &twin, "ghi"[:len(e.groups[Row])]
		for _, label := range e.groups[Row] {
			e.extents[label+3], twin.strides[label+3] = e.extents[label], twin.strides[label]
		}
	}
	if whole && e.groups[Row]+e.groups[Column] == "" && random.IntN(2) == 0 {
		twin := *e.arrays[Left]
		e.arrays[Right], parts[Right] = &twin, parts[Left]
	}
	conjugated := random.IntN(3)
	if conjugated < 2 && parts == [2]int{2, 2} {
		e.arrays[conjugated].conjugate = true
	}
	p := &e.product
	p.K.End, p.Summation = e.size(e.summed), tensor.Summation(min(random.IntN(4), 1))
	p.Operands = [2]Operand{e.arrays[Left].operand(e.summed, e.extents), e.arrays[Right].operand(e.summed, e.extents)}
	for side := range p.Operands {
		p.Operands[side].ArrayBytes = random.IntN(2) << 30
	}
	if symmetric {
		p.Symmetry = Symmetric + Symmetry(ints.Bit(p.Operands[Left].Conjugate || p.Operands[Right].Conjugate))
	}

	labels := e.groups[Batch] + e.groups[Row] + e.groups[Column]
	lanes := p.DType().Lanes()
	if e.arrays[Out] = drawArray(t, random, labels, e.extents, lanes, false); !whole {
		e.arrays[Out] = &array{values: fenced(t, e.size(labels)*lanes), strides: map[rune]int{}, parts: lanes}
		for i, label := range labels {
			e.arrays[Out].strides[label] = e.size(labels[i+1:]) * lanes
		}
	}
	for role, group := range e.groups {
		for _, label := range group {
			loop := Loop{Role: Role(role), Extent: e.extents[label]}
			for of, a := range e.arrays {
				loop.Stride[of] = 8 * a.strides[label] * ints.Bit(of == Out || Role(role) != Column-Role(of))
			}
			p.Loops = append(p.Loops, loop)
		}
	}
	shape := Shape{Batch: e.size(e.groups[Batch]), Rows: e.size(e.groups[Row]) * parts[Left], Columns: e.size(e.groups[Column]) * lanes, Depth: p.K.End, Whole: whole}
	e.team = newTeam(set, shape, 1+random.IntN(4), random.IntN(3) == 0, carryOn)
	e.describe = fmt.Sprintf("%+v", *p)
	return e
}

func newTeam(set *Set, shape Shape, threads int, lean bool, pause func() error) *Team {
	workspace := shape.Workspace(threads, lean)
	buffers := make([][]byte, threads)
	for i := range buffers {
		buffers[i] = make([]byte, workspace.Bytes())
	}
	return NewTeam(set, workspace, buffers, pause)
}

func carryOn() error { return nil }

// check holds the whole output, gaps included, to what the oracle makes of its old values.
func (e *example) check(t *rapid.T, old []float64, enter func(sum, old complex128) complex128) {
	left, right, out := e.arrays[Left], e.arrays[Right], e.arrays[Out]
	at := func(a *array, labels string) []int { return a.offsets(labels, e.extents) }
	leftK, rightK := at(left, e.summed), at(right, e.summed)
	leftRows, outRows, rightColumns, outColumns := at(left, e.groups[Row]), at(out, e.groups[Row]), at(right, e.groups[Column]), at(out, e.groups[Column])
	leftBatch, rightBatch := at(left, e.groups[Batch]), at(right, e.groups[Batch])
	oracle := [...]func(int, terms) complex128{compensatedOracle, pairwiseOracle}[e.product.Summation]
	for b, batch := range at(out, e.groups[Batch]) {
		for i, row := range outRows {
			for j, column := range outColumns {
				sum := oracle(len(leftK), func(k int) (x, y, u, v float64) {
					x, y = left.at(leftBatch[b] + leftRows[i] + leftK[k])
					u, v = right.at(rightBatch[b] + rightColumns[j] + rightK[k])
					return x, y, u, v
				})
				element := old[out.start+batch+row+column:][:out.parts]
				want := enter(sum, complex(element[0], element[out.parts-1]))
				copy(element, []float64{real(want), imag(want)})
			}
		}
	}
	for i, want := range old {
		if math.Float64bits(out.values[i]) != math.Float64bits(want) {
			t.Fatalf("value %d is %v, want %v, in %s", i, out.values[i], want, e.describe)
		}
	}
}

func overSets(t *testing.T, property func(t *rapid.T, random *rand.Rand, set *Set)) {
	for i, set := range Sets {
		t.Run(set.name, rapid.MakeCheck(func(t *rapid.T) {
			// Rapid favours small numbers, which as seeds would repeat.
			for draw := range 4 {
				property(t, rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), uint64(4*i+draw))), set)
			}
		}))
	}
}

func TestContractGivesTheDefinedBits(t *testing.T) {
	overSets(t, func(t *rapid.T, random *rand.Rand, set *Set) {
		e := drawExample(t, random, set, true)
		defer e.team.Disband()
		out := e.arrays[Out]
		old := slices.Clone(out.values)
		target := Target{Data: unsafe.Pointer(&out.values[out.start]), DType: out.dtype(), Alpha: 1, Streams: random.IntN(2) == 0}
		enter := func(sum, _ complex128) complex128 { return sum }
		if random.IntN(4) == 0 {
			beta := 1.7 * float64(random.IntN(2))
			target.Alpha, target.Beta = 0.3, complex(beta, 0)
			enter = func(sum, old complex128) complex128 {
				if beta == 0 {
					return complex(0.3*real(sum), 0.3*imag(sum))
				}
				return complex(float64(0.3*real(sum))+float64(1.7*real(old)), float64(0.3*imag(sum))+float64(1.7*imag(old)))
			}
		}
		if err := e.team.Contract(&e.product, &target); err != nil {
			t.Fatalf("%v in %s", err, e.describe)
		}
		e.check(t, old, enter)

		if random.IntN(3) > 0 {
			return
		}
		// The team keeps its plan, but nothing of the operands' values.
		for _, a := range e.arrays[:Out] {
			for i := range a.values {
				a.values[i] *= 1.1
			}
		}
		if err := e.team.Contract(&e.product, &target); err != nil {
			t.Fatalf("%v in %s", err, e.describe)
		}
		e.check(t, old, enter)
	})
}

func TestChainsGoOnFromTheTarget(t *testing.T) {
	overSets(t, func(t *rapid.T, random *rand.Rand, set *Set) {
		e := drawExample(t, random, set, true)
		defer e.team.Disband()
		p, out := e.product, e.arrays[Out]
		if p.K.End > tensor.Leaf || p.Summation != tensor.Pairwise || p.DType() != tensor.Float64 {
			return
		}
		old, target := slices.Clone(out.values), Target{Data: unsafe.Pointer(&out.values[out.start]), DType: out.dtype(), Alpha: 1}
		for p.K.End = 0; p.K.End < e.product.K.End; {
			p.K = tensor.Span{First: p.K.End, End: p.K.End + 1 + random.IntN(e.product.K.End-p.K.End)}
			p.Operands[Left].Origin, p.Operands[Right].Origin = p.K.First, p.K.First
			if err := e.team.Contract(&p, &target); err != nil {
				t.Fatalf("%v in %s", err, e.describe)
			}
		}
		e.check(t, old, func(sum, _ complex128) complex128 { return sum })
	})
}

// accumulate sums the example in panels of random depth, and reports whether it stayed finite.
func (e *example) accumulate(t *rapid.T, random *rand.Rand) (finite bool) {
	p, depth, out := e.product, e.product.K.End, e.arrays[Out].values
	s := &Sums{Tree: tensor.Tree(tensor.Leaves(depth)), Stack: [][]float64{out, fenced(t, len(out))}}
	for p.Summation == tensor.Pairwise && len(s.Stack) < s.Tree.Depth(0, int(s.Tree)) {
		s.Stack = append(s.Stack, fenced(t, len(out)))
	}
	finite = true
	for p.K.End = 0; p.K.End < depth; {
		p.K = tensor.Span{First: p.K.End, End: min(p.K.End+256*(1+random.IntN(12)), depth)}
		p.Operands[Left].Origin, p.Operands[Right].Origin = p.K.First, p.K.First
		stayed, err := e.team.Accumulate(&p, s)
		if finite = finite && stayed; err != nil {
			t.Fatalf("%v in %s", err, e.describe)
		}
	}
	if p.Summation == tensor.Compensated {
		Finish(out, s.Stack[1])
	}
	if p.Symmetry != General {
		(&Mover{Set: e.team.set}).Mirror(out, e.size(e.groups[Row]), p.DType(), p.Symmetry)
	}
	return finite
}

func TestAccumulateGivesTheDefinedBits(t *testing.T) {
	overSets(t, func(t *rapid.T, random *rand.Rand, set *Set) {
		e := drawExample(t, random, set, false)
		defer e.team.Disband()
		if !e.accumulate(t, random) {
			t.Fatalf("not finite: %s", e.describe)
		}
		e.check(t, make([]float64, len(e.arrays[Out].values)), func(sum, _ complex128) complex128 { return sum })
	})
}

func TestAnyValueThatIsNotFiniteShows(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		e, side := drawExample(t, random, Sets[random.IntN(len(Sets))], false), random.IntN(2)
		defer e.team.Disband()
		a := e.arrays[side]
		free, depths := a.offsets(e.groups[Batch]+e.groups[Row+Role(side)], e.extents), a.offsets(e.summed, e.extents)
		depth := depths[random.IntN(len(depths))]
		a.values[a.start+depth+free[random.IntN(len(free))]+random.IntN(a.parts)] = [...]float64{math.NaN(), math.Inf(1), math.Inf(-1)}[random.IntN(3)]
		if e.accumulate(t, random) {
			t.Fatalf("reported as finite: %s", e.describe)
		}
		if got, want := e.product.FirstNonFinite(side, len(depths)), slices.Index(depths, depth); got != want {
			t.Fatalf("found row %d, want %d", got, want)
		}
	})
}

func TestALongDotFollowsTheTree(t *testing.T) {
	const depth = 7000*tensor.Leaf + 5 // more leaves than are summed side by side at once
	p, target, shape := square(1, depth)
	terms := values(p.Operands[Left].Data, 0, depth)
	for k := range terms {
		terms[k] = float64(k%1009) / 7
	}
	team := newTeam(Sets[0], shape, 2, false, carryOn)
	defer team.Disband()
	want := real(pairwiseOracle(depth, func(k int) (x, y, u, v float64) { return terms[k], 0, terms[k], 0 }))
	if err := team.Contract(p, target); err != nil || *(*float64)(target.Data) != want {
		t.Fatalf("got %v, want %v, with error %v", *(*float64)(target.Data), want, err)
	}
}

func TestALongDotShowsANaN(t *testing.T) {
	const depth = 10*tensor.Leaf + 1
	p, _, shape := square(1, depth)
	values(p.Operands[Left].Data, 0, depth)[depth/2] = math.NaN()
	team := newTeam(Sets[0], shape, 1, false, carryOn)
	defer team.Disband()
	if finite, err := team.Accumulate(p, &Sums{Tree: tensor.Tree(tensor.Leaves(depth)), Stack: [][]float64{{0}}}); finite || err != nil {
		t.Fatalf("finite is %v, with error %v", finite, err)
	}
}

func TestOnlyARealOperandIsSwappedToTheLeft(t *testing.T) {
	for side := range 2 {
		p, _, _ := square(5, 5)
		if p.Operands[side].DType = tensor.Complex128; Swapped(p) != (side == Left) {
			t.Errorf("with operand %d complex, Swapped is %v", side, Swapped(p))
		}
	}
}

func TestCopyKeepsEveryBitAndEveryGap(t *testing.T) {
	overSets(t, func(t *rapid.T, random *rand.Rand, set *Set) {
		labels, extents, parts := "abcd"[:random.IntN(5)], map[rune]int{}, 1+random.IntN(2)
		for _, label := range labels {
			extent := 1 + random.IntN(160/len(labels)/len(labels))
			extents[label] = []int{extent, ints.RoundUp(extent, 8)}[random.IntN(2)]
		}
		from, to := drawArray(t, random, labels, extents, parts, true), drawArray(t, random, labels, extents, parts, false)
		want, sources := slices.Clone(to.values), from.offsets(labels, extents)
		for i, offset := range to.offsets(labels, extents) {
			copy(want[to.start+offset:][:parts], from.values[from.start+sources[i]:])
		}
		var steps []Step
		for _, label := range labels {
			steps = append(steps, Step{extents[label], 8 * to.strides[label], 8 * from.strides[label]})
		}
		mover := Mover{Set: set, Streams: random.IntN(2) == 0}
		mover.Copy(unsafe.Pointer(&to.values[to.start]), unsafe.Pointer(&from.values[from.start]), to.dtype(), steps)
		if mover.Drain(); !slices.Equal(to.values, want) {
			t.Fatalf("wrong copy of %v with %d parts", steps, parts)
		}
	})
}

func square(side, depth int) (*Product, *Target, Shape) {
	operand := Operand{Data: address(slices.Repeat([]float64{1}, side*depth)), DType: tensor.Float64, K: tensor.Axes{{Extent: depth, Stride: 8 * side}}}
	loops := []Loop{{Role: Row, Extent: side, Stride: [3]int{8, 0, 8 * side}}, {Role: Column, Extent: side, Stride: [3]int{0, 8, 8}}}
	return &Product{Operands: [2]Operand{operand, operand}, Loops: loops, K: tensor.Span{End: depth}, Summation: tensor.Pairwise},
		&Target{Data: address(make([]float64, side*side)), DType: tensor.Float64, Alpha: 1}, Shape{Batch: 1, Rows: side, Columns: side, Depth: depth, Whole: true}
}

func TestAPauseCanStopALongProduct(t *testing.T) {
	stop, pauses := errors.New("stop"), 0
	p, target, shape := square(400, 2048)
	team := newTeam(Sets[0], shape, 1, false, func() error { pauses++; return stop })
	if err := team.Contract(p, target); !errors.Is(err, stop) || pauses != 1 || *(*float64)(target.Data) != 0 {
		t.Fatalf("error %v after %d pauses", err, pauses)
	}
}

func TestMultiplyingAllocatesNothing(t *testing.T) {
	for _, side := range []int{20, 1200} {
		p, target, shape := square(side, 40000/side)
		team := newTeam(Sets[0], shape, 2, false, carryOn)
		if allocations := testing.AllocsPerRun(3, func() { _ = team.Contract(p, target) }); allocations != 0 {
			t.Errorf("side %d: %v allocations", side, allocations)
		}
	}
}

func TestWorkspacesKeepToTheirBudget(t *testing.T) {
	for _, threads := range []int{1, 2, 7, 16, 18, 100} {
		bytes := Shape{Batch: 1, Rows: 1 << 15, Columns: 1 << 15, Depth: 1 << 20, Whole: true}.Workspace(threads, false).Bytes()
		if threads*bytes > max(30<<20, threads*1664<<10) {
			t.Errorf("each of %d threads takes %d bytes", threads, bytes)
		}
	}
}
