package plan

import (
	"math"
	"math/bits"

	"vqtc/core/budget"
	"vqtc/core/ints"
	"vqtc/core/kernel"
	"vqtc/core/tensor"
)

// The cost model's machine. It is the same everywhere, since every rank must rank the candidates
// alike; only the ratios matter. Products are rounded before they are added, for the same reason.
const (
	compensatedSlowdown  = 3.5
	leanSlowdown         = 1.25
	unevenSupplySlowdown = 1.5
	// More ranks than this span nodes, and share each node's network port.
	ranksPerNode, networkSlowdown = 32, 4
	touchBytesPerSecond           = 16e9
	secondsPerValueGiven          = 10e-9 // a provider that computes its rows
	secondsPerCall                = 3e-6
	secondsPerRowsTask            = 30e-6 // with the caches refilled after its provider
	// A rank's buffers stay in its own cache up to the one size, and in none beyond the other.
	nearBytes, farBytes = 512 << 10, 32 << 20
)

// These were fitted to the times of some thousands of schedules on two ranks.
const (
	termsPerSecond     = 60e9 // real multiply-adds
	readBytesPerSecond = 50e9 // by the kernel
	copyBytesPerSecond = 100e9
	sumBytesPerSecond  = 70e9
	linkBytesPerSecond = 11e9 // with the checksums
	// Each contiguous run of an array takes this long, and twice that at the length of partLineBytes, for the
	// cache lines and vectors that it leaves part empty.
	secondsPerRunRead   = 0.4e-9
	secondsPerRunCopied = 1.2e-9
	secondsPerRunStored = 4e-9
	partLineBytes       = 24.0
	// farSlowdown is what buffers beyond farBytes add to the time of copies and transfers.
	farSlowdown = 0.6
	// oneSlotSlowdown is what transfers lose if nothing overlaps them.
	oneSlotSlowdown = 0.25
	// stallSlowdown is how much slower than the model the kernel tends to be, where ranks wait for it in turn.
	stallSlowdown = 1.8
	// unevenLanes is what lanes of unlike legs lose by waiting for each other.
	unevenLanes = 0.8
	// A message needs a credit once the stream has carried about shortBytes.
	shortBytes        = 8e3
	secondsPerMessage = 2e-6
	secondsPerCredit  = 1.5e-6
	secondsPerTask    = 1e-6
)

// load is the most that one rank does.
type load struct {
	rows, panel, tiles float64
	// Bytes of operands that the kernel reads, of operands that are copied, and of sums that are passed over.
	read, copied, summed float64
	sent, received       float64 // bytes
	signalling           float64 // seconds
	// scattered is the seconds that short runs add, to arrays in C's order and in Fortran's.
	scattered [2]float64
	buffers   float64 // bytes
	offered   float64 // those of them that a provider may leave untouched
}

// addMessages takes their number and the bytes of each.
func (l *load) addMessages(count, bytes float64) {
	l.signalling += float64(count * (secondsPerMessage + float64(secondsPerCredit*min(max(count, 1)*bytes/shortBytes, 1))))
}

// addRuns takes what the runs of some bytes would cost if each were a byte long.
func (l *load) addRuns(seconds float64, runsPerByte [2]float64) {
	for order, runs := range runsPerByte {
		l.scattered[order] += float64(seconds * runs)
	}
}

// estimate gives the time of the busiest rank, and about how large its buffers are.
func (s *Schedule) estimate() (seconds float64, bytes int) {
	l := load{rows: float64(s.longestRun), tiles: float64(s.Tiles())}
	merges := float64(s.merges)
	if s.recurs() {
		merges = s.recurringSubtrees() * float64(s.Groups-1)
	} else if s.InTurn {
		turns := ints.CeilDiv(s.K, s.Panel*s.Groups)
		l.rows, merges = float64(min(turns*s.Panel, s.K)), float64(turns*bits.Len(uint(s.Groups-1)))
	}
	l.panel = max(min(float64(s.Panel), l.rows), 1)
	if s.Relays {
		l.panel = min(l.panel, float64(s.homes.Largest()*s.homeRows))
	}
	block, share := float64(s.DType().Lanes()), s.triangleShare()
	for label := range s.Free {
		block *= float64(s.block(label))
	}
	for side := range s.Operands() {
		s.addInputs(&l, side, share-s.diagonalShare(side))
	}
	tasks := s.tasks(&l)
	s.addSums(&l, 8*block*share, merges, tasks)
	legs := s.addLegs(&l, 8*block*share)
	providing := s.providing(l.rows) + s.addSlabs(&l)

	far := 1 + float64(farSlowdown*min(max(math.Sqrt(l.buffers/farBytes)-math.Sqrt(float64(nearBytes)/farBytes), 0), 1))
	passes := l.read/readBytesPerSecond + float64(far*(l.copied/copyBytesPerSecond+l.summed/sumBytesPerSecond))
	if s.Lean {
		passes *= 2 // it packs small blocks and follows no long streams
	}
	moving, signalling := float64(far*max(l.sent, l.received))/linkBytesPerSecond, l.signalling
	if s.Ranks > ranksPerNode {
		moving, signalling = networkSlowdown*max(l.sent, l.received)/linkBytesPerSecond, float64(networkSlowdown*signalling)
	}
	moving = float64(moving * (1 + oneSlotSlowdown/float64(s.Window*s.Window)))
	signalling += float64(l.tiles * (tasks + legs) * [...]float64{secondsPerTask, secondsPerRowsTask}[ints.Bit(s.Streamed)])
	var times [2]float64
	fixed := secondsPerCall + moving + signalling + providing + s.touching(&l)
	for order, scattered := range l.scattered {
		working := s.arithmetic(block*l.rows) + passes + scattered
		stall := s.relayStall(float64(working*stallSlowdown), moving+signalling, max(l.tiles, 1))
		times[order] = working + stall + fixed
	}
	// Plans know no strides, so this is a geometric mean, in which one array in four is in Fortran's order.
	return float64(times[0] * math.Sqrt(math.Sqrt(times[1]/times[0]))), int(min(l.buffers, 1<<62))
}

// arithmetic takes the products of the busiest rank, by the values of its sums.
func (s *Schedule) arithmetic(products float64) float64 {
	seconds := products * float64(s.Tensors[Left].DType.Lanes()*ints.Bit(!s.Copies)) / termsPerSecond
	if s.Summation == tensor.Compensated {
		seconds *= compensatedSlowdown
	}
	if s.Lean {
		seconds *= leanSlowdown
	}
	if s.Triangular {
		seconds /= 2 * 0.9
	}
	return float64(seconds)
}

// tasks is about how many products a tile takes, beside those of its legs.
func (s *Schedule) tasks(l *load) float64 {
	if s.recurs() {
		return s.recurringSubtrees()
	}
	return math.Ceil(l.rows/l.panel) + float64(ints.Bit(s.straddle > 0))
}

// touching is the time that the system takes to provide the buffers. A census beyond budget.SpareBytes is
// mapped afresh for each call.
func (s *Schedule) touching(l *load) float64 {
	seconds, own := max(l.buffers-frugalBytes, l.buffers/8)/touchBytesPerSecond, l.buffers-l.offered
	if own+float64(s.shapeOf(s.Tile, int(l.panel), s.Whole() || !s.Piecemeal()).Workspace(1, s.Lean).Bytes()) > budget.SpareBytes {
		return max(seconds, own/touchBytesPerSecond)
	}
	return seconds
}

// addLegs adds the chains that are relayed, and returns the legs of a tile.
func (s *Schedule) addLegs(l *load, blockBytes float64) (legs float64) {
	if s.lead == 0 && !s.recurs() {
		return 0
	}
	rounds, lanes := float64(s.rounds()), float64(s.Tensors[Left].DType.Lanes())
	chains, batonBytes := float64(rounds*blockBytes*lanes), float64(8*s.width(Out)*s.ChainValues())
	legs = rounds * (1 + min(l.panel/tensor.Leaf, 1))
	if !s.recurs() {
		legs = min(legs, float64(s.Groups-1))
	}
	l.sent, l.received, l.summed = l.sent+chains, l.received+chains, l.summed+float64(legs*blockBytes*lanes)
	l.addMessages(rounds*l.tiles, batonBytes)
	tiles, rows := s.heat()
	l.buffers += float64(batonBytes * min(float64(s.Window*tiles*s.sharedLeaves(rows)), legs*l.tiles))
	return legs
}

// relayStall is how long a rank waits for the chains of others, given the time of its products and of its
// messages.
func (s *Schedule) relayStall(working, moving, tiles float64) float64 {
	if !s.recurs() {
		return working * float64(s.lead) / float64(max(s.longestRun, 1)) / tiles
	}
	lanes := min(float64(s.Abreast), tiles*float64(tensor.Leaves(s.K)))
	shared := min(tensor.Leaf/float64(s.homes.Largest()*s.homeRows), 1)
	return float64((working + moving) * shared * max(float64(s.Groups)/lanes-1, unevenLanes/lanes))
}

// triangleShare is the share of the tiles that is not below the diagonal.
func (s *Schedule) triangleShare() float64 {
	side := 1.0
	for label, l := range s.Labels[:s.Free] {
		if s.Triangular && l.Role == kernel.Row {
			side *= float64(ints.CeilDiv(l.Extent, s.Tile[label]))
		}
	}
	return (side + 1) / (2 * side)
}

// diagonalShare is the share of all tiles that do not need an operand, being on the diagonal.
func (s *Schedule) diagonalShare(side int) float64 {
	return (2*s.triangleShare() - 1) * float64(ints.Bit(s.Triangular && side == Right))
}

func (s *Schedule) addSums(l *load, blockBytes, merges, tasks float64) {
	out, tileBytes := &s.Tensors[Out], float64(s.width(Out)*s.DType().Bytes())
	sent, received := 0.0, merges
	switch members := float64(s.Members); {
	case s.aligned[Out]:
	case out.Everywhere:
		sent = float64(bits.Len(uint(s.Echoes-1))) + members - 1 + float64(s.bystanders())
	case out.Holders() == 1:
		received += members - float64(ints.Bit(out.Base == s.Rank(s.rootGroup(), 0)))
	default:
		sent = 1
	}
	// Sums move after the arithmetic, and one step after another.
	moved := float64((sent + received) * blockBytes)
	l.sent, l.received = l.sent+moved, l.received+moved
	l.summed += moved + float64(blockBytes*tasks)
	runs := s.runsPerByte(Out, 1)[0] // a result is nearly always in C's order
	l.addRuns(blockBytes*secondsPerRunStored, [2]float64{runs, runs})
	l.addMessages((sent+received)*l.tiles*math.Ceil(tileBytes/float64(8*s.Fragment)), min(tileBytes, float64(8*s.Fragment)))

	height := max(bits.Len(uint(l.rows/tensor.Leaf))-1, 1) + ints.Bit(s.Groups > 1)*s.merges/2
	switch {
	case s.Whole():
		height = ints.Bit(!s.aligned[Out] && sent+received > 0)
	case s.Summation == tensor.Compensated:
		height = 2
	}
	l.summed += float64(blockBytes * float64(min(height, 1))) // sums that are stacked are copied out later
	l.buffers += float64(float64(height)*tileBytes) + float64(float64(s.SumWindow*(1+ints.Bit(sent > 0)))*min(tileBytes, float64(8*s.Fragment), moved))
}

// providing is the time that the providers take, given that some of them may wait for others.
func (s *Schedule) providing(rows float64) float64 {
	if !s.Streamed {
		return 0
	}
	provided := float64(s.Stream().Largest())
	if !s.Stream().Dealt() {
		provided = max(provided, rows-float64((s.Members-1)*s.Ahead*s.Panel+s.Panel))
	}
	return float64(provided * float64((s.Labels[0].Extent+s.Labels[1].Extent)*s.DType().Lanes()) * secondsPerValueGiven)
}
