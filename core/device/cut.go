package device

import (
	"math"
	"slices"

	"vqtc/core/ints"
	"vqtc/core/kernel"
	"vqtc/core/tensor"
)

// The cost model's machine. Only the ratios matter, and no result depends on them.
const (
	linkBytesPerSecond   = 40e9
	memoryBytesPerSecond = 2e12
	termsPerSecond       = 25e12
	compensatedSlowdown  = 16
	secondsPerStep       = 20e-6
	// The last wave of a kernel's tiles leaves about half of the device idle.
	idleSecondsPerLeaf = 8e-6
	// Boxes up to this size fit the spare memory, with their margin and the scratch.
	keptBytes            = (SpareBytes-mostScratch)/9*8 - leastBoxBytes
	secondsPerByteMapped = 2e-12
)

// problem is a product's size, and which of its tensors must pass through the link.
type problem struct {
	loops          []kernel.Loop
	depth          int
	dtypes         [3]tensor.DType
	staged, scalar [3]bool
	// gathered says of an operand on the device that it is copied to a slot too, in a better order.
	gathered    [3]bool
	compensated bool
	// copies says that there is no right operand, and mirrored that it is the left one.
	copies, mirrored bool
}

// depthRole follows the kernel's roles in a cut's arrays.
const depthRole = kernel.Column + 1

// rung is one way to cut the loops of a role, or k.
type rung struct{ halvings, size, boxes int }

// cut divides a problem into steps, each of which multiplies one box of each operand into a block.
type cut struct {
	rungs [depthRole + 1]rung
	// slots is how many boxes of each operand the device keeps, and slotBytes the room for one.
	slots, slotBytes [2]int
	// Each of the blocks has a stack of that height.
	blocks, height, entryBytes int
	// shells orders the blocks in growing squares, so that the first boxes to arrive make the most work.
	shells  bool
	bytes   int
	seconds float64
}

func has(of int, role kernel.Role) bool {
	return role != [...]kernel.Role{kernel.Column, kernel.Row, depthRole}[of]
}

// bytes is the size of a whole tensor.
func (p *problem) bytes(of int) float64 {
	bytes := float64(p.dtypes[of].Bytes())
	if p.scalar[of] {
		return bytes
	} else if of != kernel.Out {
		bytes *= float64(p.depth)
	}
	for _, loop := range p.loops {
		if has(of, loop.Role) {
			bytes *= float64(loop.Extent)
		}
	}
	return bytes
}

// halve halves the loop of a role that keeps the runs in the host's memory longest.
func (p *problem) halve(role kernel.Role, sizes []int) bool {
	best, longest := -1, -1
	for i, loop := range p.loops {
		run := math.MaxInt
		for of, staged := range p.staged {
			if (staged || p.gathered[of]) && has(of, role) && loop.Stride[of] != 0 {
				run = min(run, ints.Abs(loop.Stride[of])*sizes[i])
			}
		}
		if loop.Role == role && sizes[i] > 1 && run > longest {
			best, longest = i, run
		}
	}
	if best < 0 {
		return false
	}
	if sizes[best] = ints.CeilDiv(sizes[best], 2); sizes[best] > 4*tileSide {
		sizes[best] = ints.RoundUp(sizes[best], tileSide)
	}
	return true
}

func (p *problem) extents() []int {
	sizes := make([]int, len(p.loops), len(p.loops)+1)
	for i, loop := range p.loops {
		sizes[i] = loop.Extent
	}
	return sizes
}

// ladder lists a role's cuts, from none to the finest. Boxes of k are subtrees.
func (p *problem) ladder(role kernel.Role) (rungs []rung) {
	if role == depthRole {
		for size := tensor.Leaf; size < 2*max(p.depth, tensor.Leaf) && size <= MaxDepth; size *= 2 {
			rungs = slices.Insert(rungs, 0, rung{size: min(size, p.depth), boxes: ints.CeilDiv(p.depth, size)})
		}
		return rungs
	}
	for sizes, more := p.extents(), true; more; more = p.halve(role, sizes) {
		r := rung{len(rungs), 1, 1}
		for i, loop := range p.loops {
			if loop.Role == role {
				r.size, r.boxes = r.size*sizes[i], r.boxes*ints.CeilDiv(loop.Extent, sizes[i])
			}
		}
		rungs = append(rungs, r)
	}
	return rungs
}

// sizes gives a cut's extent along each loop, and last along k.
func (p *problem) sizes(c *cut) []int {
	sizes := p.extents()
	for role := range depthRole {
		for range c.rungs[role].halvings {
			p.halve(role, sizes)
		}
	}
	for i, loop := range p.loops {
		if p.mirrored && loop.Role == kernel.Column {
			sizes[i] = sizes[twin(p.loops, i)]
		}
	}
	return append(sizes, c.rungs[depthRole].size)
}

// twin is the column loop that pairs with a row loop in a symmetric product, or the other way round.
func twin(loops []kernel.Loop, i int) int {
	pairs := 0
	for _, loop := range loops {
		pairs += ints.Bit(loop.Role == kernel.Row)
	}
	return i + pairs*[...]int{0, 1, -1}[loops[i].Role]
}

// choose finds the fastest cut that fits. The finest one always does.
func (p *problem) choose(room int) cut {
	var ladders [depthRole + 1][]rung
	for role := range ladders {
		if ladders[role] = p.ladder(kernel.Role(role)); p.staged == [3]bool{} && p.gathered == [3]bool{} && p.depth <= MaxDepth {
			ladders[role] = ladders[role][:1] // nothing is copied, so nothing is gained by cutting
		}
	}
	best := cut{seconds: math.Inf(1)}
	var descend func(c cut, role kernel.Role, steps float64)
	descend = func(c cut, role kernel.Role, steps float64) {
		if role > depthRole {
			p.equip(c, room, &best)
			return
		}
		ladder := ladders[role]
		if p.mirrored && role == kernel.Column {
			ladder = c.rungs[kernel.Row:][:1]
		}
		for _, c.rungs[role] = range ladder {
			more := steps * float64(c.rungs[role].boxes)
			if more*secondsPerStep > best.seconds {
				break
			}
			descend(c, role+1, more)
		}
	}
	descend(cut{}, kernel.Batch, 1)
	return best
}

// boxBytes is the size of a tensor's box. It saturates far above any device's memory.
func (p *problem) boxBytes(c *cut, of int) int {
	bytes := float64(p.dtypes[of].Bytes())
	for role, r := range c.rungs {
		if has(of, kernel.Role(role)) && !p.scalar[of] {
			bytes *= float64(r.size)
		}
	}
	return aligned(int(min(bytes, 1<<50)))
}

// equip tries a cut with each number of slots that makes a difference, and keeps it if it is the best.
func (p *problem) equip(c cut, room int, best *cut) {
	batches, rows, columns, depths := c.rungs[kernel.Batch].boxes, c.rungs[kernel.Row].boxes, c.rungs[kernel.Column].boxes, c.rungs[depthRole].boxes
	if p.staged[kernel.Out] || depths > 1 {
		c.blocks, c.entryBytes = min(blockSlots, batches*rows*columns), p.boxBytes(&c, kernel.Out)
		if c.height = tensor.Tree(depths).Depth(0, depths); p.compensated {
			c.height = 2
		}
	}
	// An operand keeps all of a batch's boxes, those of one block, or only enough to overlap.
	slotsFor := func(side, kept int) int {
		if !p.staged[side] && !p.gathered[side] || side == kernel.Right && (p.copies || p.mirrored) {
			return 0
		}
		c.slotBytes[side] = p.boxBytes(&c, side)
		boxes := float64(batches) * float64(c.rungs[kernel.Row+kernel.Role(side)].boxes) * float64(depths)
		return int(min(float64(kept+2*ints.Bit(p.staged[side])+3*ints.Bit(p.mirrored && rows > 1)), boxes, maxPoolSlots))
	}
	for _, left := range [...]int{1, depths, rows * depths} {
		for _, right := range [...]int{1, columns * depths} {
			c.slots = [2]int{slotsFor(kernel.Left, left), slotsFor(kernel.Right, right)}
			c.bytes = c.slots[0]*c.slotBytes[0] + c.slots[1]*c.slotBytes[1] + c.blocks*c.height*c.entryBytes
			if c.bytes > room {
				continue
			}
			if p.price(&c); c.seconds < best.seconds {
				*best = c
			}
		}
	}
}

// price estimates a cut's time: the busiest of the link and the device, and the ends that cannot overlap.
func (p *problem) price(c *cut) {
	rows, columns, depths := c.rungs[kernel.Row].boxes, c.rungs[kernel.Column].boxes, c.rungs[depthRole].boxes
	keeps := func(side, boxes int) bool { return c.slots[side] == 0 || c.slots[side] >= boxes }
	c.shells = keeps(kernel.Left, rows*depths) && keeps(kernel.Right, columns*depths)
	passes := [2]int{columns, rows}
	if c.shells || keeps(kernel.Left, depths) && !p.mirrored {
		passes[kernel.Left] = 1
	}
	if keeps(kernel.Right, columns*depths) {
		passes[kernel.Right] = 1
	}
	var up, down, first, last, gathering float64
	for side, slots := range c.slots {
		if p.gathered[side] && !p.staged[side] {
			gathering += 3 * p.bytes(side) * float64(passes[side]) / memoryBytesPerSecond
		} else if slots > 0 {
			up, first = up+p.bytes(side)*float64(passes[side]), first+float64(c.slotBytes[side])
		}
	}
	if !c.shells && rows > 1 && c.slots[kernel.Right] > 0 && p.staged[kernel.Right] { // the first row of blocks waits for all of it
		first += p.bytes(kernel.Right)
	}
	if p.staged[kernel.Out] {
		down, last = p.bytes(kernel.Out), float64(c.entryBytes)
	}

	steps, terms := 1.0, float64(p.dtypes[kernel.Left].Lanes()*p.dtypes[kernel.Right].Lanes()*ints.Bit(!p.copies))
	for _, r := range c.rungs {
		steps, terms = steps*float64(r.boxes), terms*float64(r.size)
	}
	if p.mirrored && c.rungs[kernel.Row].size*rows > 1 {
		// A block on the diagonal is half the work. In place, one off it is done twice.
		steps, terms = steps*float64(rows+1)/float64(2*rows), terms*float64(rows)/float64(rows+1)
		terms *= float64(1 + ints.Bit(c.height == 0 && rows > 1))
	}
	step := terms / termsPerSecond
	if p.compensated {
		step *= compensatedSlowdown
	}
	step += min(step, idleSecondsPerLeaf*float64(tensor.Leaves(c.rungs[depthRole].size))) + secondsPerStep
	step += float64(3*c.entryBytes*ints.Bit(depths > 1)) / memoryBytesPerSecond
	c.seconds = max(max(up, down)/linkBytesPerSecond+step, steps*step+first/linkBytesPerSecond) + last/linkBytesPerSecond +
		steps*secondsPerStep + gathering + float64(max(c.bytes-keptBytes, c.bytes/64))*secondsPerByteMapped
	if down > up { // nothing comes down before the first block is finished
		c.seconds += first/linkBytesPerSecond + float64(depths)*step
	}
}
