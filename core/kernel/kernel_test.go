package kernel

import (
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"vqtc/core/tensor"
)

// matrix is test data with its own idea of strides, so that the oracle shares nothing with the nest.
type matrix struct {
	values                 []float64
	start, rowStride, step int // in float64 values
	depth, width, parts    int
	conjugate              bool
}

// fenced returns memory that ends at a page which cannot be touched.
func fenced(t interface{ Cleanup(func()) }, count int) []float64 {
	const page = 4096
	size := roundUp(8*count+1, page)
	mapping, err := unix.Mmap(-1, 0, size+page, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err == nil {
		err = unix.Mprotect(mapping[size:], unix.PROT_NONE)
	}
	if err != nil {
		panic(err)
	}
	t.Cleanup(func() { _ = unix.Munmap(mapping) })
	return unsafe.Slice((*float64)(unsafe.Pointer(&mapping[size-8*count])), count)
}

func drawMatrix(t *rapid.T, random *rand.Rand, depth, width, parts int) matrix {
	m := matrix{depth: depth, width: width, parts: parts, conjugate: parts == 2 && rapid.Bool().Draw(t, "conjugate")}
	switch rapid.SampledFrom([]string{"dense", "padded", "wide", "columns", "reversed", "repeated"}).Draw(t, "layout") {
	case "dense":
		m.rowStride, m.step = width*parts, parts
	case "padded":
		m.rowStride, m.step = 2*width*parts+parts, 2*parts
	case "wide":
		m.rowStride, m.step = roundUp(width*parts, 512), parts
	case "columns":
		m.rowStride, m.step = parts, depth*parts
	case "reversed":
		m.rowStride, m.step, m.start = -width*parts, -parts, (depth*width-1)*parts
	case "repeated":
		m.rowStride, m.step = 0, parts
	}
	m.values = fenced(t, max(m.start, (depth-1)*m.rowStride+(width-1)*m.step)+parts)
	for i := range m.values {
		m.values[i] = math.Ldexp(random.NormFloat64(), random.IntN(40)-20)
	}
	return m
}

func (m matrix) at(k, i int) (re, im float64) {
	element := m.values[m.start+k*m.rowStride+i*m.step:]
	if m.parts == 1 {
		return element[0], 0
	} else if m.conjugate {
		return element[0], -element[1]
	}
	return element[0], element[1]
}

func (m matrix) operand(first int) Operand {
	return Operand{
		Data: unsafe.Pointer(&m.values[m.start+first*m.rowStride]), Step: 8 * m.rowStride, Conjugate: m.conjugate,
		Free: tensor.Axes{}.With(m.width, 8*m.step).With(m.parts, 8),
	}
}

func pairwiseOracle(left, right matrix, i, j int) complex128 {
	var nodes []complex128
	for first := 0; first < left.depth; first += 256 {
		var rr, ii, ri, ir float64
		for k := first; k < min(first+256, left.depth); k++ {
			x, y := left.at(k, i)
			u, v := right.at(k, j)
			rr, ii, ri, ir = math.FMA(x, u, rr), math.FMA(y, v, ii), math.FMA(x, v, ri), math.FMA(y, u, ir)
		}
		nodes = append(nodes, complex(rr-ii, ri+ir))
	}
	for len(nodes) > 1 {
		var level []complex128
		for n := 0; n+1 < len(nodes); n += 2 {
			level = append(level, nodes[n]+nodes[n+1])
		}
		nodes = append(level, nodes[2*len(level):]...)
	}
	return nodes[0]
}

func compensatedOracle(left, right matrix, i, j int) complex128 {
	var sum, correction complex128
	for k := range left.depth {
		x, y := left.at(k, i)
		u, v := right.at(k, j)
		term := complex(float64(x*u)-float64(y*v), float64(x*v)+float64(y*u))
		total := sum + term
		fromTerm := total - sum
		correction += (sum - (total - fromTerm)) + (term - fromTerm)
		sum = total
	}
	return sum + correction
}

func newTeam(set *Set, s *Sums, depth, threads int, lean bool, pause func() error) *Team {
	workspace := NewWorkspace(s.Rows*s.DType.Lanes(), s.Columns*s.DType.Lanes(), depth, lean)
	buffers := make([][]byte, threads)
	for i := range buffers {
		buffers[i] = make([]byte, workspace.Bytes())
	}
	return NewTeam(set, workspace, buffers, pause)
}

func newSums(rows, columns, depth int, dtype tensor.DType, summation tensor.Summation, allocate func(int) []float64) *Sums {
	s := &Sums{Rows: rows, Columns: columns, DType: dtype, Summation: summation, Tree: tensor.Tree(tensor.Leaves(depth))}
	height := 2
	if summation == tensor.Pairwise {
		height = s.Tree.Depth(0, int(s.Tree))
	}
	for range height {
		s.Stack = append(s.Stack, allocate(s.Values()))
	}
	return s
}

func onHeap(count int) []float64 { return make([]float64, count) }

func carryOn() error { return nil }

func TestEverySetGivesTheDefinedBits(t *testing.T) {
	for _, set := range Sets {
		t.Run(set.name, rapid.MakeCheck(func(t *rapid.T) {
			random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
			depth := 1 + random.IntN(rapid.SampledFrom([]int{9, 600, 4000}).Draw(t, "depth"))
			side := min(130, int(math.Sqrt(3e6/float64(depth))))
			rows, columns := 1+random.IntN(side), 1+random.IntN(side)
			dtype, summation := tensor.DType(random.IntN(2)), tensor.Summation(random.IntN(2))
			left, right := drawMatrix(t, random, depth, rows, dtype.Lanes()), drawMatrix(t, random, depth, columns, dtype.Lanes())
			s := newSums(rows, columns, depth, dtype, summation, func(count int) []float64 { return fenced(t, count) })
			team := newTeam(set, s, depth, 1+random.IntN(3), random.IntN(2) == 0, carryOn)
			defer team.Disband()

			for first := 0; first < depth; {
				end := min(first+256*(1+random.IntN(12)), depth)
				finite, err := team.Accumulate(&Product{left.operand(first), right.operand(first), tensor.Span{First: first, End: end}}, s)
				if !finite || err != nil {
					t.Fatalf("finite %v, error %v", finite, err)
				}
				first = end
			}
			oracle := pairwiseOracle
			if summation == tensor.Compensated {
				oracle = compensatedOracle
				Finish(s.Stack[0], s.Stack[1])
			}
			for index, got := range s.Stack[0] {
				element := index / dtype.Lanes()
				sum := oracle(left, right, element/columns, element%columns)
				if want := [2]float64{real(sum), imag(sum)}[index%dtype.Lanes()]; math.Float64bits(got) != math.Float64bits(want) {
					t.Fatalf("%v %v %dx%dx%d, value %d: got %v, want %v", summation, dtype, rows, columns, depth, index, got, want)
				}
			}
		}))
	}
}

func TestAnyValueThatIsNotFiniteShows(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		rows, columns, depth := 1+random.IntN(40), 1+random.IntN(40), 1+random.IntN(3000)
		dtype, summation := tensor.DType(random.IntN(2)), tensor.Summation(random.IntN(2))
		sides := [2]matrix{}
		for i, width := range [2]int{rows, columns} {
			parts := dtype.Lanes()
			sides[i] = matrix{values: make([]float64, depth*width*parts), rowStride: width * parts, step: parts, depth: depth, width: width, parts: parts}
		}
		bad := sides[random.IntN(2)]
		place := random.IntN(len(bad.values))
		bad.values[place] = [...]float64{math.NaN(), math.Inf(1), math.Inf(-1)}[random.IntN(3)]
		s := newSums(rows, columns, depth, dtype, summation, onHeap)
		team := newTeam(Sets[random.IntN(len(Sets))], s, depth, 1+random.IntN(3), false, carryOn)
		if finite, _ := team.Accumulate(&Product{sides[0].operand(0), sides[1].operand(0), tensor.Span{End: depth}}, s); finite {
			t.Fatal("reported as finite")
		}
		operand := bad.operand(0)
		if got := operand.FirstNonFinite(bad.rowStride, depth); got != place/bad.rowStride {
			t.Fatalf("found row %d, want %d", got, place/bad.rowStride)
		}
	})
}

func denseProduct(rows, columns, depth int, dtype tensor.DType) *Product {
	operand := func(width int) Operand {
		parts := dtype.Lanes()
		m := matrix{values: make([]float64, depth*width*parts), rowStride: width * parts, step: parts, width: width, parts: parts}
		_ = unix.Madvise(unsafe.Slice((*byte)(unsafe.Pointer(&m.values[0])), 8*len(m.values)), unix.MADV_HUGEPAGE)
		for i := range m.values {
			m.values[i] = float64(i%1021) / 1021
		}
		return m.operand(0)
	}
	return &Product{operand(rows), operand(columns), tensor.Span{End: depth}}
}

func TestAPauseCanStopALongProduct(t *testing.T) {
	stop, pauses := errors.New("stop"), 0
	s := newSums(400, 400, 2048, tensor.Float64, tensor.Pairwise, onHeap)
	team := newTeam(Sets[0], s, 2048, 1, false, func() error { pauses++; return stop })
	if _, err := team.Accumulate(denseProduct(400, 400, 2048, tensor.Float64), s); !errors.Is(err, stop) || pauses != 1 || s.Stack[1][0] != 0 {
		t.Fatalf("error %v after %d pauses", err, pauses)
	}
}

func TestMultiplyingAllocatesNothing(t *testing.T) {
	for _, side := range []int{20, 300} {
		p, s := denseProduct(side, side, 2048, tensor.Float64), newSums(side, side, 2048, tensor.Float64, tensor.Pairwise, onHeap)
		team := newTeam(Sets[0], s, 2048, 2, false, carryOn)
		if allocations := testing.AllocsPerRun(3, func() { _, _ = team.Accumulate(p, s) }); allocations != 0 {
			t.Errorf("side %d: %v allocations", side, allocations)
		}
	}
}

func BenchmarkAccumulate(b *testing.B) {
	shapes := [][3]int{{8, 6, 500000}, {30, 26, 150000}, {64, 64, 60000}, {130, 100, 30000}, {256, 256, 16000}, {500, 420, 6000}, {1800, 1500, 750}}
	for _, set := range Sets[:len(Sets)-1] {
		for _, summation := range []tensor.Summation{tensor.Pairwise, tensor.Compensated} {
			for _, dtype := range []tensor.DType{tensor.Float64, tensor.Complex128} {
				for _, shape := range shapes {
					b.Run(fmt.Sprintf("%s/%v/%v/%dx%dx%d", set.name, summation, dtype, shape[0], shape[1], shape[2]), func(b *testing.B) {
						p, s := denseProduct(shape[0], shape[1], shape[2], dtype), newSums(shape[0], shape[1], shape[2], dtype, summation, onHeap)
						team := newTeam(set, s, shape[2], 1, false, carryOn)
						for b.Loop() {
							_, _ = team.Accumulate(p, s)
						}
						b.ReportMetric(2*float64(b.N*s.Values()*dtype.Lanes()*shape[2])/float64(b.Elapsed().Nanoseconds()), "GFLOP/s")
					})
				}
			}
		}
	}
}

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line can still choose another
	_ = flag.Set("rapid.nofailfile", "true")
	m.Run()
}
