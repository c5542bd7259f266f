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
	gatheredLine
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
	followedLine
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
	multiplyCycle: 1.1, starvedCycle: 0.35, lanewiseStep: 2.3, lanewiseVector: 2.7, narrowStep: 2.7,
	narrowRow: 0.33, narrowDot: 0.64, turnedStep: 1.5, turnedRow: 0.19, turnedDot: 0.27, tileStart: 15,
	tileVector: 0.61,
	tileCall:   51, prefetchingTile: 26, prefetchingUnit: 140, unitStart: 170, tableEntry: 1.7, blockStart: 260,
	layoutStrip: 150,
	packedValue: 0.52, packedRun: 2.7, turnedValue: 0.53, gatheredValue: 1.4, gatheredLine: 0.49, packCall: 34,
	copyStart: 730, copiedValue: 0.17, copiedRun: 3.1, transposedValue: 0.57, copiedElement: 1.3,
	crowdedLine: 0.81, streamedLine: 4.1, streamedCopy: 4.5, streamedRun: 12,
	awaitedLine: 0.46, 1.5, 12, prefetchedLine: 0.72, 1.8, 7.5, prefetchedRun: 0.39, 1, 9.6,
	followedLine: 0.76, 1.7, 6, stripRun: 0.2, 1.4, 3.5, briefRun: 0.21, 0.78, 4, repeatedLine: 0.68, 2.9, 7,
	stagedLine: 1.2, 2.6, 12, stagedRun: 0.9, 3, 23, stageLine: 1, 3.4, 10, stackLine: 0.95, 3.9, 10,
	writtenLine: 0.94, 2.2, 5.9, writtenRun: 0.78, 3.1, 14, storedLine: 1.7, 1.9, 8.3, storedRun: 1, 3.3, 14,
}
