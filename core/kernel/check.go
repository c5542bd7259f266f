package kernel

import (
	"fmt"
	"math"
	"slices"

	"vqtc/core/ints"
	"vqtc/core/tensor"
)

// The known answers come from scalar arithmetic on a table of values that round.
const (
	checkDepth = 3
	// Narrow tiles are checked on contiguous rows, of more than a square.
	narrowDepth, narrowPitch = maxLanes + 3, 4 * maxLanes
	checkPitch               = maxLanes*maxLanes + 1 // values in a row, which is wider than any tile
)

type checker struct {
	set    *Set
	tile   tile
	mover  Mover
	values [checkPitch + maxTileRows*narrowPitch]float64
	out    [maxTileRows * checkPitch]float64
	rows   struct{ left, right, out [maxTileRows]int }
}

// check runs every kernel of the set, the first time that it is called. It names the first that gave
// a wrong answer, if any did.
func (s *Set) check() (flaw string) {
	s.checked.Do(func() { s.flaw = s.findFlaw() })
	return s.flaw
}

func (s *Set) findFlaw() string {
	c := &checker{set: s, mover: Mover{Set: s}}
	for i := range c.values {
		c.values[i] = float64(i*i%23-11) / 7
	}
	for _, k := range s.kinds() {
		for index, pair := range k.family.kernels {
			rows, vectors := (index/k.family.vectors+1)*k.family.rowStep, index%k.family.vectors+1
			for edge, kernel := range pair {
				lanes := s.lanes - 2*edge
				if k.width > 0 {
					lanes = k.width
				}
				if !c.multiplies(kernel, k, rows, (vectors-1)*s.lanes+lanes) {
					return fmt.Sprintf("the %s tile of %d rows and %d vectors", k.name, rows, vectors)
				}
			}
		}
	}
	if !c.chains() {
		return "a chain"
	}
	if !c.packs() || !c.moves() {
		return "a copy"
	}
	return ""
}

// kind is how a family reads its operands and adds their products.
type kind struct {
	name                  string
	family                *family
	lanewise, compensated bool
	// A narrow family has tiles of that width, and dots step through the right operand as well.
	width, rightStep int
	same             bool
}

func (s *Set) kinds() []kind {
	kinds := []kind{
		{name: "outer", family: &s.outer},
		{name: "flat", family: &s.flat},
		{name: "wide", family: &s.wide},
		{name: "lanewise", family: &s.lanewise, lanewise: true},
		{name: "compensated real", family: &s.compensatedReal, compensated: true},
		{name: "compensated complex", family: &s.compensatedComplex, compensated: true},
		{name: "compensated lanewise", family: &s.compensatedLanewise, lanewise: true, compensated: true},
	}
	for i, name := range [...]string{"column", "dots", "norms"} {
		for _, families := range slices.Compact([]*narrowFamilies{s.narrow, s.turned}) {
			for dtypes := range families[i] {
				kinds = append(kinds, kind{name: name, family: &families[i][dtypes], width: min(dtypes+1, 2), rightStep: narrowPitch * min(i, 1), same: i == 2})
			}
		}
	}
	return kinds
}

// multiplies reports whether a kernel gives the right bits for a tile, and writes nothing past it.
func (c *checker) multiplies(kernel func(*tile), k kind, rows, columns int) bool {
	t, right := &c.tile, c.values[checkPitch*ints.Bit(!k.same):]
	parts := 1 + ints.Bit(k.family.rowStep == 2 || k.lanewise && rows == 2)
	depth, steps, leftStep := checkDepth, [2]int{2 * checkPitch, 2 * checkPitch}, parts
	if k.width > 0 {
		depth, steps, leftStep = narrowDepth, [2]int{parts, k.width}, narrowPitch
	}
	for i := range maxTileRows {
		c.rows.left[i], c.rows.right[i], c.rows.out[i] = 8*(i/parts*leftStep+i%parts), 8*i*k.rightStep, 8*i*checkPitch
	}
	t.left, t.right, t.out = address(c.values[:]), address(right), address(c.out[:])
	t.leftRows, t.rightRows, t.outRows = &c.rows.left[0], &c.rows.right[0], &c.rows.out[0]
	t.depth, t.rows, t.paired, t.finishes = depth, rows, parts == 2, true
	_, t.lanes = c.set.split(columns)
	t.conjugate(false, false)
	t.prefetchNothing()
	tensor.Axes{{Extent: depth, Stride: 8 * steps[Left]}}.Fill(0, t.leftDepth.last(depth))
	tensor.Axes{{Extent: depth, Stride: 8 * steps[Right]}}.Fill(0, t.rightDepth.last(depth))
	clear(c.out[:])
	kernel(t)

	for i := range rows / parts {
		for j, got := range c.out[i*checkPitch:][:columns+1] {
			left, want := i*leftStep, 0.0
			if k.lanewise {
				left = j - j%parts
			}
			if j < columns {
				want = k.answer(c.values[left:], right[i*k.rightStep:], j, parts, depth, steps)
			}
			if got != want {
				return false
			}
		}
	}
	return true
}

// answer is one value of a row of the product.
func (k kind) answer(left, right []float64, column, parts, depth int, steps [2]int) float64 {
	var own, cross, correction float64
	for i := range depth {
		left, right := left[i*steps[Left]:], right[i*steps[Right]:]
		x, u, y, v := left[0], right[column], float64(parts-1)*left[1], float64(2*(column%2)-1)*right[column^1]
		if k.compensated {
			twoSum(&own, &correction, float64(x*u)+float64(y*v))
		} else {
			own, cross = math.FMA(x, u, own), math.FMA(y, v, cross)
		}
	}
	return own + cross + correction
}

// packs checks the kernels that copy and transpose strips.
func (c *checker) packs() bool {
	for vectors, pair := range c.set.copyStrips {
		for edge, kernel := range pair {
			width := (vectors+1)*c.set.lanes - edge
			clear(c.out[:])
			kernel(&strips{from: address(c.values[:]), to: address(c.out[:]), depthOffsets: &standstill[0], depth: 1, count: 1, lanes: c.set.lanes - edge})
			if !slices.Equal(c.out[:width], c.values[:width]) || c.out[width] != 0 {
				return false
			}
		}
	}
	for i, kernel := range c.set.turnStrip {
		parts, lanes := i+1, c.set.lanes
		t := turning{from: address(c.values[:]), to: address(c.out[:]), squares: &depthSquare{lanes: lanes}, count: 1, lanes: lanes, pitch: 8 * lanes}
		tensor.Axes{{Stride: 8 * lanes}}.Fill(0, t.rows[:])
		kernel(&t)
		for j, got := range c.out[:lanes*lanes/parts] {
			if got != c.values[j%lanes/parts*lanes+j/lanes*parts+j%parts] {
				return false
			}
		}
	}
	return true
}

// moves checks the kernels that copy, transpose, stream, scale and add.
func (c *checker) moves() bool {
	const rows, columns = 11, 19
	for variant := range 8 {
		dtype, transposed := [...]tensor.DType{tensor.Float64, tensor.Complex128}[variant&1], variant&2 != 0
		target := Target{Data: address(c.out[:]), DType: dtype, Alpha: complex(float64(1+variant/4), 0), Streams: variant == 0}
		lanes, from := dtype.Lanes(), [2]int{columns + 1, 1}
		if transposed {
			from = [2]int{1, rows}
		}
		c.mover.Store(&target, 0, address(c.values[:]), dtype, []Step{{rows, 8 * lanes * columns, 8 * lanes * from[0]}, {columns, 8 * lanes, 8 * lanes * from[1]}})
		c.mover.Drain()
		for i, got := range c.out[:rows*columns*lanes] {
			if element := i / lanes; got != real(target.Alpha)*c.values[(element/columns*from[0]+element%columns*from[1])*lanes+i%lanes] {
				return false
			}
		}
	}
	copy(c.out[:], c.values[:columns])
	c.mover.Merge(&Sums{Stack: [][]float64{c.out[:columns]}, Tree: 2}, tensor.Span{First: 1, End: 2}, 0, c.values[:columns])
	return slices.EqualFunc(c.out[:columns], c.values[:columns], func(sum, value float64) bool { return sum == 2*value })
}
