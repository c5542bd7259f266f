package kernel

import (
	"math"
	"unsafe"

	"vqtc/core/ints"
)

// The portable kernels are the assembly's twins, on tiles of one vector of four lanes.
const portableSide = 4

var portable = Set{
	name: "portable", lanes: portableSide, prefetches: 1,
	outer:               portableFamily(1, outerPortable),
	flat:                portableFamily(1, outerPortable).upTo(2),
	narrow:              &narrowPortable,
	turned:              &narrowPortable,
	chains:              &chainsPortable,
	lanewise:            portableFamily(1, lanewisePortable).upTo(2),
	compensatedReal:     portableFamily(1, compensatedPortable(1, (*tile).broadcast)),
	compensatedComplex:  portableFamily(2, compensatedPortable(2, (*tile).broadcast)),
	compensatedLanewise: portableFamily(1, func(t *tile) { compensatedLanewisePortable[t.rows-1](t) }).upTo(2),
	copyStrips:          [][2]func(*strips){{copyStripsPortable, copyStripsPortable}},
	turnStrip:           [2]func(*turning){turnStripPortable(1), turnStripPortable(2)},
	transpose:           [2][2]func(*squares){{transposePortable(1), transposePortable(1)}, {transposePortable(2), transposePortable(2)}},
	streamRuns:          copyRunsPortable,
	copyRuns:            copyRunsPortable,
	scaleRuns:           scaleRunsPortable,
	add:                 addPortable,
}

var narrowPortable = narrowFamilies{
	{portableFamily(1, outerPortable), portableFamily(1, outerPortable), portableFamily(2, outerPortable)},
	{portableFamily(1, dotsPortable), portableFamily(1, dotsPortable), portableFamily(2, dotsPortable)},
	{portableFamily(1, dotsPortable), {}, portableFamily(2, dotsPortable)},
}

func portableFamily(rowStep int, multiply func(*tile)) family {
	kernel := func(t *tile) {
		for multiply(t); t.again > 0; t.again-- {
			s := &t.stride
			t.left, t.right, t.out = unsafe.Add(t.left, s.left), unsafe.Add(t.right, s.right), unsafe.Add(t.out, s.out)
			t.leftRows, t.outRows, t.sumRows = later(t.leftRows, s.leftRows), later(t.outRows, s.outRows), later(t.sumRows, s.sumRows)
			t.rightRows, t.sumOffset = later(t.rightRows, s.rightRows), t.sumOffset+s.sumOffset
			t.seed, t.seedRows = unsafe.Add(t.seed, s.seed), later(t.seedRows, s.seedRows)
			multiply(t)
		}
	}
	f := family{rows: portableSide, rowStep: rowStep, vectors: 1}
	for range portableSide / rowStep {
		f.kernels = append(f.kernels, [2]func(*tile){kernel, kernel})
	}
	return f
}

func (f family) upTo(rows int) family {
	f.rows, f.kernels = rows, f.kernels[:rows/f.rowStep]
	return f
}

func later(table *int, bytes int) *int { return (*int)(unsafe.Add(unsafe.Pointer(table), bytes)) }

func values(base unsafe.Pointer, offset, count int) []float64 {
	return unsafe.Slice((*float64)(unsafe.Add(base, offset)), count)
}

func (t *tile) sumRow(sum, row int) []float64 {
	return values(t.sums[sum], t.sumOffset+unsafe.Slice(t.sumRows, row+1)[row], t.lanes)
}

func (t *tile) start() (chains [portableSide][portableSide]float64) {
	for i := 0; i < t.rows && t.seed != nil; i++ {
		copy(chains[i][:], values(t.seed, unsafe.Slice(t.seedRows, t.rows)[i], t.lanes))
	}
	return chains
}

func outerPortable(t *tile) {
	chains, rightDepth := t.start(), t.rightDepth.last(t.depth)
	for k, offset := range t.leftDepth.last(t.depth) {
		right := values(t.right, rightDepth[k], t.lanes)
		for i := range t.rows {
			a := t.broadcast(i, 0, offset)
			for j, b := range right {
				chains[i][j] = math.FMA(a, b, chains[i][j])
			}
		}
	}
	t.finish(&chains)
}

func dotsPortable(t *tile) {
	chains, rightDepth := t.start(), t.rightDepth.last(t.depth)
	for k, offset := range t.leftDepth.last(t.depth) {
		for i := range t.rows {
			for j, b := range values(t.right, *later(t.rightRows, i>>ints.Bit(t.paired)*8)+rightDepth[k], t.lanes) {
				chains[i][j] = math.FMA(t.broadcast(i, j, offset), b, chains[i][j])
			}
		}
	}
	t.finish(&chains)
}

func lanewisePortable(t *tile) {
	chains, rightDepth := t.start(), t.rightDepth.last(t.depth)
	for k, offset := range t.leftDepth.last(t.depth) {
		for j, b := range values(t.right, rightDepth[k], t.lanes) {
			for i := range t.rows {
				chains[i][j] = math.FMA(t.own(i, j, offset), b, chains[i][j])
			}
		}
	}
	t.finish(&chains)
}

func (t *tile) finish(chains *[portableSide][portableSide]float64) {
	rows := t.rows
	if t.paired {
		rows /= 2
		for i := range rows {
			even, odd := chains[2*i], chains[2*i+1]
			for j := range t.lanes {
				chains[i][j] = float64(even[j]*t.ownSigns[j]) + float64(odd[j^1]*t.crossSigns[j])
			}
		}
	}
	for i, offset := range unsafe.Slice(t.outRows, rows) {
		row := chains[i][:t.lanes]
		for term := t.terms - 1; term >= 0; term-- {
			for j, value := range t.sumRow(term, i) {
				row[j] += value
			}
		}
		copy(values(t.out, offset, t.lanes), row)
		if t.watches {
			t.poison.watch(row)
		}
	}
}

// broadcast is the left value of a row, which all lanes share, at the offset of a k.
func (t *tile) broadcast(row, _, offset int) float64 {
	return values(t.left, unsafe.Slice(t.leftRows, t.rows)[row]+offset, 1)[0]
}

// own is a lane's own left value in a lanewise tile, whose rows are the parts of an element.
func (t *tile) own(row, lane, offset int) float64 {
	return values(t.left, *t.leftRows+offset, t.lanes)[lane-lane%t.rows+row]
}

var compensatedLanewisePortable = [2]func(*tile){compensatedPortable(1, (*tile).own), compensatedPortable(2, (*tile).own)}

// compensatedPortable takes that many left values for each row of the output.
func compensatedPortable(parts int, left func(t *tile, row, lane, offset int) float64) func(*tile) {
	return func(t *tile) {
		rightDepth := t.rightDepth.last(t.depth)
		for i := range t.rows / parts {
			var state [2][portableSide]float64
			for term := range t.terms {
				copy(state[term][:], t.sumRow(term, i))
			}
			sums, corrections := state[0][:t.lanes], state[1][:t.lanes]
			for k, offset := range t.leftDepth.last(t.depth) {
				right := values(t.right, rightDepth[k], t.lanes)
				for j, b := range right {
					term := float64(left(t, parts*i, j, offset) * b)
					if parts == 2 {
						term = float64(term*t.ownSigns[j]) + float64(left(t, 2*i+1, j, offset)*(right[j^1]*t.crossSigns[j]))
					}
					twoSum(&sums[j], &corrections[j], term)
				}
			}
			if t.finishes {
				Finish(sums, corrections)
				copy(values(t.out, *later(t.outRows, 8*i), t.lanes), sums)
				continue
			}
			copy(t.sumRow(0, i), sums)
			if copy(t.sumRow(1, i), corrections); t.watches {
				t.poison.watch(sums)
			}
		}
	}
}

// twoSum adds a term to the sum, and the rounding error of that to the correction.
func twoSum(sum, correction *float64, term float64) {
	total := *sum + term
	virtual := total - *sum
	*correction += (*sum - (total - virtual)) + (term - virtual)
	*sum = total
}

func (l *lanes) watch(values []float64) {
	for _, value := range values {
		l[0] += value * 0
	}
}

func copyStripsPortable(s *strips) {
	for k, offset := range unsafe.Slice(s.depthOffsets, s.depth) {
		for strip := range s.count {
			copy(values(s.to, k*s.pitch+strip*s.toStep, s.lanes), values(s.from, offset+strip*s.fromStep, s.lanes))
		}
	}
}

func turnStripPortable(parts int) func(*turning) {
	return func(t *turning) {
		for _, square := range unsafe.Slice(t.squares, t.count) {
			for k := range square.lanes / parts {
				to := values(t.to, square.to+k*t.pitch, t.lanes)
				for i := range to {
					to[i] = values(t.from, square.from+t.rows[i/parts], square.lanes)[k*parts+i%parts]
				}
			}
		}
	}
}

func copyRunsPortable(r *runs) {
	count := (r.vectors-1)*portableSide + r.lanes
	for row, from := range unsafe.Slice(r.fromRows, r.rows) {
		copy(values(r.to, *later(r.toRows, 8*row), count), values(r.from, from, count))
	}
}

func scaleRunsPortable(r *runs) {
	row := Step{(r.vectors-1)*portableSide + r.lanes, 8, 8}
	for i, from := range unsafe.Slice(r.fromRows, r.rows) {
		storeReal(unsafe.Add(r.to, *later(r.toRows, 8*i)), unsafe.Add(r.from, from), row, r.alpha, r.beta)
	}
}

func transposePortable(parts int) func(*squares) {
	return func(s *squares) {
		for square := range s.count {
			for j := range s.fromLanes / parts {
				to := values(s.to, square*s.toStep+*later(s.toRows, 8*j), s.toLanes)
				for i := range to {
					to[i] = *(*float64)(unsafe.Add(s.from, square*s.fromStep+*later(s.fromRows, square*s.fromRowsStep+i/parts*8)+8*(j*parts+i%parts)))
				}
			}
		}
	}
}

func addPortable(a *addition) {
	count := (a.vectors-1)*portableSide + a.lanes
	into := values(a.into, 0, count)
	for i, value := range values(a.from, 0, count) {
		into[i] += value
	}
	a.poison.watch(into)
}
