package kernel

import (
	"math"
	"unsafe"

	"vqtc/core/tensor"
)

// A term of a scattered patch reaches few of its rows, so each row climbs the tree by itself, and
// only when a term reaches it.

// rowWords is the size of a row's state: the height of its stack, then a leaf of each entry. The top
// entry is the open leaf.
func (s *PatchShape) rowWords() int { return 2 + s.levels() }

func (p *Patcher) rowState(row int) (height *int, leaves []int) {
	words := p.shape.rowWords()
	state := unsafe.Slice((*int)(unsafe.Add(p.parts[partRows], 8*row*words)), words)
	return &state[0], state[1:]
}

func (p *Patcher) rowEntry(row, entry int) []float64 {
	return values(p.entry(entry), row*p.pitches[Right], p.sizes[Right]*p.lanes[Right])
}

// layers is where a row's open leaf goes on from: its one chain, its two chains if the left operand is
// complex, or its sum and its correction.
func (p *Patcher) layers(row, height int) (layers [2][]float64, count int) {
	switch chains, pitch := p.parts[partChains], p.pitches[Right]; {
	case p.compensated:
		return [2][]float64{p.rowEntry(row, 0), p.rowEntry(row, 1)}, 2
	case p.lanes[Left] == 2:
		return [2][]float64{values(chains, 2*row*pitch, 2*p.sizes[Right]), values(chains, (2*row+1)*pitch, 2*p.sizes[Right])}, 2
	}
	return [2][]float64{p.rowEntry(row, height-1)}, 1
}

// openRow makes the patch's current leaf the row's open one.
func (p *Patcher) openRow(row int) {
	height, leaves := p.rowState(row)
	if *height > 0 {
		open := leaves[*height-1]
		if open == p.leaf || p.compensated {
			return
		}
		p.closeRow(row, meeting(open, p.leaf))
	}
	leaves[*height] = p.leaf
	*height++
	layers, _ := p.layers(row, *height)
	clear(layers[0])
	clear(layers[1])
}

// closeRow is closeLeaf for one row.
func (p *Patcher) closeRow(row, level int) {
	height, leaves := p.rowState(row)
	top := *height - 1
	if t, pitch := &p.tile, p.pitches[Right]; p.lanes[Left] == 2 { // a term of zero takes the chains through the kernels' ending
		chains, zeros := Matrix{Data: unsafe.Add(p.parts[partChains], 2*row*pitch), Free: pitch}, Matrix{Data: p.parts[partZeros]}
		t.terms, t.paired = 0, true
		p.cover(1, p.sizes[Right])
		p.single(zeros, zeros, 1)
		p.sweep(pitch, chains, Matrix{Data: address(p.rowEntry(row, top))})
	}
	into, a := joined(leaves[:top], leaves[top], level), &p.Mover.addition
	a.vectors, a.lanes = p.set.split(p.sizes[Right] * p.lanes[Right])
	for entry := top; entry > into; entry-- {
		a.into, a.from = address(p.rowEntry(row, entry-1)), address(p.rowEntry(row, entry))
		p.set.add(a)
	}
	*height = into + 1
}

// Scatter takes a run of k that covers only the listed rows and columns of the patch.
func (p *Patcher) Scatter(left, right Matrix, depth int, rows, columns []int) {
	if right.Free != p.elements[Right] && len(columns) > 1 {
		right = p.pack(Right, right, len(columns), 0, depth)
	}
	// Chains take turns by row, and corrections follow all sums.
	t, pitch := &p.tile, p.pitches[Right]
	gathered, rowStep, layerStep := Matrix{Data: p.parts[partGathered], Free: pitch}, p.lanes[Left]*pitch, pitch
	if p.compensated {
		rowStep, layerStep = pitch, len(rows)*pitch
	}
	exchange := func(toPatch bool) {
		for i, row := range rows {
			height, _ := p.rowState(row)
			layers, count := p.layers(row, *height)
			for layer, whole := range layers[:count] {
				if part := unsafe.Add(gathered.Data, i*rowStep+layer*layerStep); p.shape.DTypes[Right] == tensor.Float64 {
					exchangeColumns[float64](address(whole), part, columns, toPatch)
				} else {
					exchangeColumns[complex128](address(whole), part, columns, toPatch)
				}
			}
		}
	}
	for _, row := range rows {
		p.openRow(row)
	}
	exchange(false)
	t.terms, t.paired, t.sums[0], t.sums[1] = 0, false, gathered.Data, unsafe.Add(gathered.Data, layerStep)
	if p.compensated {
		t.terms = 2
	}
	p.cover(len(rows), len(columns))
	p.single(left, right, depth)
	p.sweep(pitch, gathered, gathered)
	exchange(true)
}

func exchangeColumns[T float64 | complex128](whole, part unsafe.Pointer, columns []int, toWhole bool) {
	wide, narrow := unsafe.Slice((*T)(whole), columns[len(columns)-1]+1), unsafe.Slice((*T)(part), len(columns))
	if toWhole {
		for i, column := range columns {
			wide[column] = narrow[i]
		}
		return
	}
	for i, column := range columns {
		narrow[i] = wide[column]
	}
}

func (p *Patcher) finishRows(to unsafe.Pointer, rowStride int) {
	for row := range p.sizes[Left] {
		sums := p.rowEntry(row, 0)
		switch height, _ := p.rowState(row); {
		case *height == 0:
			clear(sums)
		case p.compensated:
			Finish(sums, p.rowEntry(row, 1))
		default:
			p.closeRow(row, math.MaxInt)
		}
		// Whether a sum of -0 has met a +0 depends on its neighbours, so all do.
		for i, out := 0, values(to, row*rowStride, len(sums)); i < len(sums); i++ {
			out[i] = sums[i] + 0
		}
	}
}
