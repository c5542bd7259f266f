package sparse

import (
	"slices"
	"sync/atomic"

	"vqtc/core/budget"
	"vqtc/core/group"
	"vqtc/core/kernel"
	"vqtc/core/record"
	"vqtc/core/wire"
)

// Setup is what a plan runs with on one rank.
type Setup struct {
	Group   *group.Group
	Kernels *kernel.Set
	// Memory is reserved from the plan's census for the resources.
	Memory *budget.Bundle
	Resources
	// Operands and Out are like the plan's. Out is nil if the result is new.
	Operands []*Tensor
	Out      *Tensor
	// Target says how sums enter the result.
	Target kernel.Target
}

// Run is one rank's work on a stage. It allocates nothing once it has started.
type Run struct {
	*stage
	*Setup
	// SentBytes and ReceivedBytes count the blocks to and from other ranks.
	SentBytes, ReceivedBytes int

	tensors [3]*Tensor
	target  kernel.Target
	codec   wire.Codec
	// What the workers would otherwise work out at each cell.
	firstSide                                int
	plain, onlyCopies, ragged, outIsMatrices bool
	// innermost is the last summed label, or -1. unlisted says that every axis has consecutive
	// coordinates, and that label consecutive k.
	innermost int
	unlisted  bool
	// flats has an entry for each piece, if the stage is flat. They are filled before the first batch.
	flats       [2][]flatPiece
	unflattened bool

	crew    kernel.Crew
	workers []*worker
	// The workers claim the cells up to the batch's end, unless a failure stops them.
	claimed  atomic.Int64
	batchEnd int
	stopped  atomic.Bool
	failure  error

	fetcher
	supplier
}

func (s *stage) start(setup *Setup, tensors [3]*Tensor, target kernel.Target) *Run {
	r := &Run{stage: s, Setup: setup, tensors: tensors, target: target, codec: codecOf(setup.Group), firstSide: s.sides()[0]}
	r.target.Conjugate = s.terms[out].conjugate
	r.plain, r.onlyCopies, r.ragged = r.target.Plain(s.dtype), s.copies(), s.irregular()
	if r.innermost, r.unlisted = -1, s.tableRoom() == 0; len(s.sums) > 0 {
		r.innermost = s.sums[len(s.sums)-1]
		r.unlisted = r.unlisted && s.labels[r.innermost].weight == 1
	}
	for i := range min(setup.Threads, s.threads()) {
		r.workers = append(r.workers, r.newWorker(setup.Memory.Buffer(itemWorkspace, i)))
	}
	r.startFetching()
	r.startSupplying()
	for side := 0; side <= right && s.flat; side++ {
		r.flats[side] = make([]flatPiece, len(s.sources[side].pieces))
	}
	r.unflattened, r.outIsMatrices = s.flat, r.outHasMatrices()
	return r
}

// threads is the most that the stage keeps busy.
func (s *stage) threads() int {
	const flopsPerThread = 1 << 20
	work := s.flops + float64(len(s.cells))*float64(termsPerElement*s.mostElements)
	return min(1+int(min(work/flopsPerThread, kernel.MaxThreads)), len(s.cells))
}

// Advance does one step that is possible now. Whatever other ranks wait for comes first.
func (r *Run) Advance() (progressed bool, err error) {
	if progressed, err = r.serve(); progressed || err != nil || r.batches.Empty() || r.batches.Oldest().missing > 0 {
		return progressed, err
	}
	recorder := r.Group.Recorder()
	defer recorder.Enter(recorder.Enter(record.Arithmetic))
	r.batchEnd = r.batches.Oldest().end
	if r.unflattened {
		const piecesPerThread = 256
		threads := min(len(r.workers), 1+len(r.flats[left])/piecesPerThread)
		r.unflattened = false
		return true, r.crew.Run(threads, func(index int, _ bool) { r.workers[index].flattenPieces(index, threads) })
	}
	threads := min(len(r.workers), r.batchEnd-int(r.claimed.Load()))
	if err := r.crew.Run(threads, func(index int, onCaller bool) { r.workers[index].work(onCaller) }); err != nil {
		return false, err
	}
	r.batches.GiveBack()
	return true, r.failure
}

func (r *Run) serve() (progressed bool, err error) {
	if progressed, err = r.supply(); err != nil {
		return false, err
	}
	fetched, err := r.fetch()
	return progressed || fetched, err
}

// pause keeps messages moving while the workers are busy, after about that many multiply-adds.
func (r *Run) pause(terms int) {
	recorder := r.Group.Recorder()
	recorder.Advance(float64(terms) * r.flopsPerTerm())
	defer recorder.Enter(recorder.Enter(record.Packing))
	for progressed := true; progressed && r.failure == nil; {
		if r.failure = r.Group.Progress(); r.failure == nil {
			progressed, r.failure = r.serve()
		}
	}
	r.stopped.Store(r.failure != nil)
}

// Done reports whether every cell is summed and every message has its receipt.
func (r *Run) Done() bool {
	return r.cursor == len(r.cells) && r.batches.Empty() && r.openServers == 0 && r.openClients == 0 && r.replies.Empty()
}

// Awaited lists the ranks whose message or receipt is due.
func (r *Run) Awaited() (ranks []int) {
	for i := range r.fetchers {
		if f := &r.fetchers[i]; !f.calls.Empty() {
			ranks = append(ranks, f.rank)
		}
	}
	if !r.replies.Empty() {
		ranks = append(ranks, r.replies.Oldest().Peer)
	}
	for i, waitsForAll := 0, len(ranks) == 0; i < len(r.requests) && waitsForAll; i++ {
		if c := &r.requests[i]; !c.over {
			ranks = append(ranks, c.Peer)
		}
	}
	slices.Sort(ranks)
	return slices.Compact(ranks)
}
