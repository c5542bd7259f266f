package kernel

// cost is something that the estimate counts.
type cost int

const (
	// Tiles. A cycle is one that the loop over k takes at the least, or that it waits for the second-level cache.
	multiplyCycle cost = iota
	starvedCycle
	lanewiseStep
	lanewiseVector
	narrowStep
	narrowRow
	narrowDot
	turnedStep
	turnedRow
	turnedDot
	tileStart
	tileVector

	// The nest around them.
	tileCall
	prefetchingTile
	prefetchingUnit
	unitStart
	tableEntry
	blockStart
	layoutStrip

	// Packing.
	packedValue
	packedRun
	turnedValue
	gatheredValue
	packCall

	// Copies into a stage or the output.
	copyStart
	copiedValue
	copiedRun
	transposedValue
	copiedElement

	// Memory.
	crowdedLine
	streamedLine
	streamedCopy
	streamedRun

	flatCosts
)

// These have three prices each, for memory in the second-level cache, in the last, and beyond.
const (
	awaitedLine = flatCosts + 3*iota
	prefetchedLine
	prefetchedRun
	steppedLine
	stripRun
	briefRun
	repeatedLine
	stagedLine
	stagedRun
	stageLine
	stackLine
	writtenLine
	writtenRun
	storedLine
	storedRun

	costs
)

// prices are in cycles. They were fitted to the times of many plans for random products, and are the
// same on every processor.
var prices = [costs]float64{
	multiplyCycle: 1.1, starvedCycle: 0.34, lanewiseStep: 2.4, lanewiseVector: 2.8, narrowStep: 2.9,
	narrowRow: 0.34, narrowDot: 0.64, turnedStep: 1.5, turnedRow: 0.2, turnedDot: 0.29, tileStart: 15,
	tileVector: 0.65,
	tileCall:   50, prefetchingTile: 27, prefetchingUnit: 120, unitStart: 170, tableEntry: 1.9, blockStart: 260,
	layoutStrip: 150,
	packedValue: 0.57, packedRun: 2.6, turnedValue: 0.55, gatheredValue: 1.7, packCall: 35,
	copyStart: 730, copiedValue: 0.17, copiedRun: 3.2, transposedValue: 0.58, copiedElement: 1.3,
	crowdedLine: 0.83, streamedLine: 4.3, streamedCopy: 4.5, streamedRun: 13,
	awaitedLine: 0.52, 1.4, 12, prefetchedLine: 0.63, 1.7, 7.3, prefetchedRun: 0.4, 1, 9.6,
	steppedLine: 0.78, 1.7, 6.3, stripRun: 0.2, 1.4, 3.9, briefRun: 0.22, 0.82, 4.6, repeatedLine: 1.3, 4.1, 15,
	stagedLine: 1.2, 2.7, 13, stagedRun: 0.91, 3, 23, stageLine: 1.1, 3.3, 10, stackLine: 0.94, 3.7, 10,
	writtenLine: 0.94, 2.2, 6.1, writtenRun: 0.77, 3.1, 14, storedLine: 1.7, 1.9, 8.8, storedRun: 1, 3.2, 14,
}
