package kernel

import (
	"unsafe"

	"vqtc/core/ints"
	"vqtc/core/tensor"
)

// pieces is a thread's state for a job that has them.
type pieces struct {
	whole share
	// jobs keeps the plans of the last few shapes of piece.
	jobs        [3]job
	oldest      int
	piece       Product
	pieceTarget Target
	pieceLoops  [MaxLoops + 1]Loop
	pieceK      [2][1]tensor.Axis
	copySteps   [MaxSteps / 2]Step
	// staged is what the memory has of each operand, so that one which does not change is copied once.
	staged [2]staged
}

type staged struct {
	to, from uintptr
	k        tensor.Span
}

func (p *pieces) forget() {
	if p.whole.job == nil {
		return
	}
	p.whole.forget()
	p.whole.job, p.piece, p.pieceTarget = nil, Product{}, Target{}
	for i := range p.jobs {
		p.jobs[i].forget()
	}
}

// sumPieces sums the current block of the whole job, and reports whether it finished.
func (w *worker) sumPieces() bool {
	s := &w.whole
	if s.whole() {
		w.cutPiece(s.k)
		w.pieceTarget = *s.target
		w.pieceTarget.Data = unsafe.Add(s.target.Data, s.block.offsets[Out])
		return w.multiplyPiece()
	}
	room := s.pieceStackBytes()
	s.takeStack(w.pieceMemory[:room], volume(s.block.loops)*s.dtype.Lanes())
	sums := unsafe.Pointer(&w.pieceMemory[room])
	for leaf, end := s.k.First/tensor.Leaf, tensor.Leaves(s.k.End); leaf < end; {
		leaves := tensor.Span{First: leaf, End: s.stack.Tree.NextNode(leaf, min(leaf+s.pieceLeaves, end))}
		w.cutPiece(tensor.Span{First: leaf * tensor.Leaf, End: min(leaves.End*tensor.Leaf, s.k.End)})
		spacing := s.dtype.Bytes() * max(1, leaves.Len()*ints.Bit(s.acrossLeaves))
		for i, stride := len(w.piece.Loops)-1, spacing; i >= 0; i-- {
			w.piece.Loops[i].Stride[Out], stride = stride, stride*w.piece.Loops[i].Extent
		}
		w.pieceTarget = Target{Data: sums, DType: s.dtype, Alpha: 1}
		if s.acrossLeaves && !w.multiplyLeaves(leaves.Len()) || !s.acrossLeaves && !w.multiplyPiece() {
			return false
		}
		w.pushPiece(leaves, sums, spacing)
		leaf = leaves.End
	}
	if s.target != nil && !s.byLeaves {
		w.store(s)
	}
	return true
}

// cutPiece makes the product of the current block over a range of k, and stages its operands.
func (w *worker) cutPiece(k tensor.Span) {
	s, p := &w.whole, &w.piece
	*p = Product{Operands: s.operands, Loops: append(w.pieceLoops[:0], s.block.loops...), Summation: s.product.Summation}
	p.K = tensor.Span{First: k.First % tensor.Leaf, End: k.First%tensor.Leaf + k.Len()}
	memory := w.pieceMemory[2*s.pieceStackBytes():]
	for side := range p.Operands {
		o := &p.Operands[side]
		o.Data, o.Origin = unsafe.Add(o.Data, s.block.offsets[side]), o.Origin+k.First-s.product.K.First
		if s.stages[side] {
			memory = memory[ints.RoundUp(w.stage(side, memory), lineBytes):]
		} else if o.even() {
			o.Data, o.Origin = unsafe.Add(o.Data, o.K.Offset(o.Origin)), 0
		}
	}
	for i := range p.Loops { // the arrangement may have changed the roles
		p.Loops[i].findRole()
	}
}

// findRole goes by the strides.
func (l *Loop) findRole() {
	if l.Role = Batch; l.Stride[Right] == 0 {
		l.Role = Row
	} else if l.Stride[Left] == 0 {
		l.Role = Column
	}
}

// stage copies an operand of the piece, with its batch outside k and its rows or columns inside,
// and returns the bytes that it took. For dots, k is innermost.
func (w *worker) stage(side int, memory []byte) (bytes int) {
	p, steps := &w.piece, w.copySteps[:0]
	o, pitch := &p.Operands[side], 0
	bytes = o.DType.Bytes()
	for i := len(p.Loops) - 1; i >= -1; i-- {
		if pitch == 0 && (i < 0 || p.Loops[i].Role == Batch || w.whole.acrossLeaves || w.whole.dots) {
			pitch, bytes = bytes, bytes*p.K.Len()
		}
		if i >= 0 && p.Loops[i].Stride[side] != 0 {
			l := &p.Loops[i]
			steps, l.Stride[side], bytes = append(steps, Step{l.Extent, bytes, l.Stride[side]}), bytes, bytes*l.Extent
		}
	}
	to, k := unsafe.Pointer(&memory[:bytes][0]), tensor.Span{First: o.Origin, End: o.Origin + p.K.Len()}
	if wanted := (staged{uintptr(to), uintptr(o.Data), k}); w.staged[side] != wanted {
		w.staged[side] = wanted
		w.recorder.StartPacking(bytes)
		w.mover.copyRange(to, o.Data, o.DType, steps, o.K, k, pitch)
		w.recorder.StopPacking()
	}
	o.Data, o.Origin, o.K = to, 0, tensor.Axes(w.pieceK[side][:0]).With(p.K.Len(), pitch)
	return bytes
}

// multiplyPiece enters the piece into its target, on this thread alone.
func (w *worker) multiplyPiece() (finished bool) {
	space := w.whole.workspace
	space.PieceBytes = 0
	w.signature.describe(w.whole.set, &space, 1, &w.piece, &w.pieceTarget, nil)
	i := 0
	for ; i < len(w.jobs) && !w.jobs[i].signature.matches(&w.signature); i++ {
	}
	if i == len(w.jobs) {
		i, w.oldest = w.oldest, (w.oldest+1)%len(w.jobs)
	}
	j := &w.jobs[i]
	j.set, j.workspace = w.whole.set, space
	j.take(&w.signature, 1, &w.piece, &w.pieceTarget, nil)
	return w.work(j, 0)
}

// multiplyLeaves sums the piece's leaves side by side, and then adds them along their tree.
func (w *worker) multiplyLeaves(leaves int) (finished bool) {
	p, sums, lanes := &w.piece, w.pieceTarget.Data, w.whole.dtype.Lanes()
	count, depth := volume(p.Loops), p.K.Len()
	batch := Loop{Role: Batch, Extent: depth / tensor.Leaf, Stride: [3]int{Out: 8 * lanes}}
	var steps [2]int
	for side := range p.Operands {
		steps[side], _ = p.Operands[side].step()
		batch.Stride[side] = tensor.Leaf * steps[side]
	}
	batch.findRole()
	for _, part := range [...]struct{ leaves, depth int }{{batch.Extent, tensor.Leaf}, {1, depth % tensor.Leaf}} {
		if part.leaves*part.depth == 0 {
			continue
		}
		batch.Extent, p.K.End = part.leaves, part.depth
		p.Loops = append(w.pieceLoops[:len(w.whole.block.loops)], batch)
		for side := range p.Operands {
			p.Operands[side].K = tensor.Axes(w.pieceK[side][:0]).With(part.depth, steps[side])
		}
		if !w.multiplyPiece() {
			return false
		}
		if part.depth == tensor.Leaf && depth%tensor.Leaf > 0 {
			for of, data := range [...]*unsafe.Pointer{&p.Operands[Left].Data, &p.Operands[Right].Data, &w.pieceTarget.Data} {
				*data = unsafe.Add(*data, part.leaves*batch.Stride[of])
			}
		}
	}
	for element := range count {
		nodes := values(sums, 8*element*leaves*lanes, leaves*lanes)
		for apart := lanes; apart < len(nodes); apart *= 2 {
			for i := 0; i+apart < len(nodes); i += 2 * apart {
				for lane := range lanes {
					nodes[i+lane] += nodes[i+apart+lane]
				}
			}
		}
	}
	return true
}

// pushPiece puts the sums of a subtree, whose elements are evenly spaced, on the whole job's stack.
func (w *worker) pushPiece(leaves tensor.Span, from unsafe.Pointer, spacing int) {
	s, offset := &w.whole, 0
	steps := s.denseSteps(w.copySteps[:0], spacing)
	if s.stack == s.sums {
		offset = s.block.offsets[Out]
	}
	for i, stride := len(steps)-1, s.dtype.Bytes(); i >= 0 && s.stack != s.sums; i-- {
		steps[i].To, stride = stride, stride*steps[i].Extent
	}
	into, top := s.stack.push(leaves)
	for entry := max(top-1, into); entry >= into; entry-- {
		target := Target{Data: address(s.stack.Stack[entry]), DType: s.dtype, Alpha: 1, Beta: complex(float64(ints.Bit(top > into)), 0)}
		w.mover.Store(&target, offset, from, s.dtype, steps)
		from = unsafe.Add(target.Data, offset)
		for i := range steps {
			steps[i].From = steps[i].To
		}
	}
	if s.watches {
		w.tile.poison.watchSteps(from, s.dtype, steps)
	}
}

// watchSteps poisons the lanes if a value of a tensor is not finite.
func (l *lanes) watchSteps(from unsafe.Pointer, dtype tensor.DType, steps []Step) {
	if len(steps) == 0 {
		l.watch(values(from, 0, dtype.Lanes()))
		return
	}
	for i := range steps[0].Extent {
		l.watchSteps(unsafe.Add(from, i*steps[0].From), dtype, steps[1:])
	}
}
