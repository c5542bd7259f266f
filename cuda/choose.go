package cuda

// #include "launch.h"
import "C"

import (
	"math"
	"math/bits"

	"vqtc/core/device"
	"vqtc/core/ints"
	"vqtc/core/kernel"
	"vqtc/core/tensor"
)

// The cost model, in cycles of one multiprocessor of an H100. No result depends on it.
const (
	launchCycles = 8000
	// A multiprocessor's share of the bandwidth of the device's memory, and of its second-level cache.
	memoryBytesPerCycle, cacheBytesPerCycle = 11, 17
	// What copies into the stages, and the stack, take from the arithmetic.
	sharedBytesPerCycle, stackBytesPerCycle = 80, 48
	// Finding a tile's addresses and awaiting its first stage, unless another block hides that.
	tileLatencyCycles  = 1500
	stageLatencyCycles = 500
	// One thread alone takes this long for each term, and a full multiprocessor the other.
	termLatencyCycles, termCycles = 150, 0.75
)

var termsPerCycle = [...]float64{tensorCores: 120, plainFMA: 40, compensated: 7}

// choice is a kernel for a product, and how its work is divided.
type choice struct {
	// tiling is nil if each thread has one element.
	tiling  *tiling
	swapped bool
	// Runs of k are summed side by side, and then combined.
	run, runs int
	blocks    int
	cycles    float64
}

// size is a product's extents in float64 values.
type size struct {
	*device.Work
	batch    int
	sides    [2]int
	sumBytes int
}

func sizeOf(w *device.Work) size {
	extents := [...]int{1, 1, 1}
	for _, loop := range w.Loops {
		extents[loop.Role] *= loop.Extent
	}
	return size{
		w, extents[kernel.Batch], [2]int{extents[kernel.Row] * w.Operands[0].DType.Lanes(), extents[kernel.Column] * w.Operands[1].DType.Lanes()},
		ints.RoundUp(extents[0]*extents[1]*extents[2]*w.DType().Bytes(), 16),
	}
}

// choose finds the fastest kernel that the scratch has room for.
func (d *driver) choose(w *device.Work) choice {
	s, best := sizeOf(w), choice{cycles: math.Inf(1)}
	wanted := d.arithmetic
	if w.Summation == tensor.Compensated {
		wanted = compensated
	}
	for run := tensor.Leaf << bits.Len(uint(tensor.Leaves(w.K.Len())-1)); run >= tensor.Leaf; run /= 2 {
		c := choice{run: min(run, w.K.Len()), runs: ints.CeilDiv(w.K.Len(), run)}
		if c.runs > 1 && (wanted == compensated || s.sumBytes > w.Scratch.Bytes/2/c.runs) {
			break
		}
		d.priceElements(&s, c, &best)
		for i := range d.tilings {
			// Only a chain of one thread's can go on from a seed: a tile would put zeros before it.
			if c.tiling = &d.tilings[i]; c.tiling.arithmetic == wanted && (!w.Resumes || wanted == compensated) {
				d.priceTiles(&s, c, &best)
				c.swapped = c.tiling.rows != c.tiling.columns
				d.priceTiles(&s, c, &best)
				c.swapped = false
			}
		}
	}
	return best
}

// partialBytes is the part of the scratch that holds the runs' sums.
func (c *choice) partialBytes(s *size) int { return c.runs * s.sumBytes * ints.Bit(c.runs > 1) }

// fit gives a choice as many blocks as run at once, have work and have room for their stacks.
func (c *choice) fit(s *size, resident, items, levelBytes, nearLevels int) bool {
	c.blocks = min(resident, items)
	if levels := bits.Len(uint(tensor.Leaves(c.run)-1)) - nearLevels; levels > 0 && s.Summation == tensor.Pairwise {
		c.blocks = min(c.blocks, (s.Scratch.Bytes-c.partialBytes(s))/(levels*levelBytes))
	}
	return c.blocks > 0
}

func (d *driver) keepBetter(s *size, c choice, best *choice) {
	for runs := c.runs; runs > 1; runs = ints.CeilDiv(runs, C.RADIX) {
		c.cycles += launchCycles + 2*float64(runs*s.sumBytes)/float64(d.multiprocessors*memoryBytesPerCycle)
	}
	if c.cycles < best.cycles {
		*best = c
	}
}

func (d *driver) priceElements(s *size, c choice, best *choice) {
	items := ints.CeilDiv(s.sumBytes/s.DType().Bytes()*c.runs, C.ELEMENT_THREADS)
	if !c.fit(s, d.chains.blocks, items, 16*C.ELEMENT_THREADS, 0) {
		return
	}
	together := ints.CeilDiv(c.blocks, d.multiprocessors)
	c.cycles = float64(ints.CeilDiv(items, c.blocks)) * float64(c.run+4) * max(termLatencyCycles, float64(together*C.ELEMENT_THREADS)*termCycles)
	d.keepBetter(s, c, best)
}

// grid is the rectangle in which a matrix's tiles are numbered. A triangle is folded into it.
func grid(rows, columns int, t *tiling, symmetric bool) (down, across int) {
	if down, across = ints.CeilDiv(rows, t.rows), ints.CeilDiv(columns, t.columns); symmetric {
		return (down + 1) / 2, down + 1 - down%2
	}
	return down, across
}

func (d *driver) priceTiles(s *size, c choice, best *choice) {
	t, rows, columns := c.tiling, s.sides[ints.Bit(c.swapped)], s.sides[ints.Bit(!c.swapped)]
	down, across := grid(rows, columns, t, s.Symmetry != kernel.General && t.rows == t.columns)
	stages := ints.CeilDiv(c.run, C.STAGE_DEPTH)
	// Kernels count tiles in 32 bits, and padding may add some.
	items := float64(down) * float64(across) * float64(s.batch) * float64(c.runs)
	if items >= 1<<30 || !c.fit(s, t.blocks, int(items), t.bytes(), t.nearLevels) {
		return
	}
	// Rows past the edge are multiplied too, but not read.
	read := float64(8 * C.STAGE_DEPTH * (min(t.rows, rows) + min(t.columns, columns)))
	arithmetic := float64(t.rows*t.columns*C.STAGE_DEPTH)/termsPerCycle[t.arithmetic] + read/sharedBytesPerCycle
	stacking := float64((tensor.Leaves(c.run)-1)*t.bytes()*(2-t.nearLevels)) / stackBytesPerCycle
	busy := float64(stages)*max(arithmetic, read/cacheBytesPerCycle) + stacking + float64(8*min(t.rows, rows)*min(t.columns, columns))/memoryBytesPerCycle
	alone := max(busy, float64(stages*stageLatencyCycles)) + tileLatencyCycles
	// Each wave but the last has all blocks.
	wave := func(blocks int) float64 { return max(float64(ints.CeilDiv(blocks, d.multiprocessors))*busy, alone) }
	waves := ints.CeilDiv(int(items), c.blocks)
	c.cycles = float64(waves-1)*wave(c.blocks) + wave(int(items)-(waves-1)*c.blocks)
	d.keepBetter(s, c, best)
}
