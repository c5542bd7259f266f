package kernel

import (
	"math"
	"unsafe"
)

// The portable kernels are the assembly's twins, on tiles of one vector of four lanes.
const portableSide = 4

var portable = Set{
	name: "portable", lanes: portableSide, prefetches: 1,
	outer:              portableFamily(1, outerPortable),
	flat:               portableFamily(1, outerPortable),
	column:             portableFamily(1, outerPortable),
	lanewise:           portableFamily(1, lanewisePortable),
	compensatedReal:    portableFamily(1, compensatedRealPortable),
	compensatedComplex: portableFamily(2, compensatedComplexPortable),
	copyStrips:         [][2]func(*strips){{copyStripsPortable, copyStripsPortable}},
	transpose:          [2][2]func(*squares){{transposePortable(1), transposePortable(1)}, {transposePortable(2), transposePortable(2)}},
	streamRuns:         copyRunsPortable,
	copyRuns:           copyRunsPortable,
	add:                addPortable,
}

func portableFamily(rowStep int, kernel func(*tile)) family {
	f := family{rows: portableSide, rowStep: rowStep, vectors: 1}
	for range portableSide / rowStep {
		f.kernels = append(f.kernels, [2]func(*tile){kernel, kernel})
	}
	return f
}

func values(base unsafe.Pointer, offset, count int) []float64 {
	return unsafe.Slice((*float64)(unsafe.Add(base, offset)), count)
}

// overDepth yields the tile's column of left values and its row of right values for each k.
func (t *tile) overDepth(yield func(left *[portableSide]float64, right []float64) bool) {
	var left [portableSide]float64
	rightDepth := t.rightDepth.last(t.depth)
	for k, offset := range t.leftDepth.last(t.depth) {
		for i, row := range unsafe.Slice(t.leftRows, t.rows) {
			left[i] = *(*float64)(unsafe.Add(t.left, row+offset))
		}
		if !yield(&left, values(t.right, rightDepth[k], t.lanes)) {
			return
		}
	}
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
	chains := t.start()
	for left, right := range t.overDepth {
		for j, b := range right {
			for i := range chains {
				chains[i][j] = math.FMA(left[i], b, chains[i][j])
			}
		}
	}
	t.finish(&chains)
}

func lanewisePortable(t *tile) {
	chains := t.start()
	rightDepth := t.rightDepth.last(t.depth)
	for k, offset := range t.leftDepth.last(t.depth) {
		left := values(t.left, *t.leftRows+offset, t.lanes)
		for j, b := range values(t.right, rightDepth[k], t.lanes) {
			for i := range t.rows {
				chains[i][j] = math.FMA(left[j-j%t.rows+i], b, chains[i][j])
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
		t.poison.watch(row)
	}
}

func compensatedRealPortable(t *tile) {
	for left, right := range t.overDepth {
		for i := range t.rows {
			sums, corrections := t.sumRow(0, i), t.sumRow(1, i)
			for j, b := range right {
				twoSum(&sums[j], &corrections[j], float64(left[i]*b))
			}
		}
	}
	t.watchSums(t.rows)
}

func compensatedComplexPortable(t *tile) {
	for left, right := range t.overDepth {
		for i := range t.rows / 2 {
			sums, corrections := t.sumRow(0, i), t.sumRow(1, i)
			for j, b := range right {
				own := float64(left[2*i] * (b * t.ownSigns[j]))
				cross := float64(left[2*i+1] * (right[j^1] * t.crossSigns[j]))
				twoSum(&sums[j], &corrections[j], own+cross)
			}
		}
	}
	t.watchSums(t.rows / 2)
}

// twoSum adds a term to the sum, and the rounding error of that to the correction.
func twoSum(sum, correction *float64, term float64) {
	total := *sum + term
	virtual := total - *sum
	*correction += (*sum - (total - virtual)) + (term - virtual)
	*sum = total
}

func (t *tile) watchSums(rows int) {
	for i := range rows {
		t.poison.watch(t.sumRow(0, i))
	}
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

func copyRunsPortable(r *runs) {
	count := (r.vectors-1)*portableSide + r.lanes
	for row := range r.rows {
		copy(values(r.to, row*r.toStep, count), values(r.from, row*r.fromStep, count))
	}
}

func transposePortable(parts int) func(*squares) {
	return func(s *squares) {
		for square := range s.count {
			for j := range s.fromLanes / parts {
				to := values(s.to, square*s.toStep+s.toRows[j], s.toLanes)
				for i := range to {
					to[i] = *(*float64)(unsafe.Add(s.from, square*s.fromStep+s.fromRows[i/parts]+8*(j*parts+i%parts)))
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
