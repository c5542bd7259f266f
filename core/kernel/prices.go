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
	narrowEnd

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
	gatheredRow
	packCall
	packedUnit

	// Copies into a stage or the output.
	copyStart
	copiedValue
	copiedRun
	transposedValue
	transposedRow
	copiedElement
	copiedRow

	// Memory.
	crowdedLine
	overflowLine
	streamedLine
	streamedCopy
	streamedRun

	// Memory, by where it is: in the second-level cache, in the last, or beyond.
	awaitedLine
	_
	_
	awaitedRun
	_
	_
	prefetchedLine
	_
	_
	prefetchedRun
	_
	_
	unfetchedLine
	_
	_
	steppedLine
	_
	_
	scatteredRun
	_
	_
	briefRun
	_
	_
	partialLine
	_
	_
	repeatedLine
	_
	_
	stripLine
	_
	_
	stagedLine
	_
	_
	stagedRun
	_
	_
	stageLine
	_
	_
	stackLine
	_
	_
	writtenLine
	_
	_
	writtenRun
	_
	_
	storedLine
	_
	_
	storedRun
	_
	_

	costs
)

// prices are in cycles. They were fitted to the times of many plans for random products, and are the
// same on every processor.
var prices = [costs]float64{
	multiplyCycle: 1.1, starvedCycle: 0.3, lanewiseStep: 2.4, lanewiseVector: 2.9, narrowStep: 3,
	narrowRow: 0.35, narrowDot: 0.62, turnedStep: 1.6, turnedRow: 0.21, turnedDot: 0.29, tileStart: 14,
	tileVector: 0.75, narrowEnd: 0.74,
	tileCall: 45, prefetchingTile: 30, prefetchingUnit: 140, unitStart: 140, tableEntry: 2.1, blockStart: 290,
	layoutStrip: 150,
	packedValue: 0.46, packedRun: 3, turnedValue: 0.55, gatheredValue: 1.4, gatheredRow: 4.3, packCall: 33,
	packedUnit: 55,
	copyStart:  730, copiedValue: 0.16, copiedRun: 3.2, transposedValue: 0.53, transposedRow: 16,
	copiedElement: 1.1, copiedRow: 5.4,
	crowdedLine: 0.78, overflowLine: 0.28, streamedLine: 4.1, streamedCopy: 4.4, streamedRun: 14,
	awaitedLine: 0.46, 1.3, 11, awaitedRun: 0.48, 2.1, 15, prefetchedLine: 0.46, 1.1, 6.4,
	prefetchedRun: 0.4, 1.1, 10, unfetchedLine: 0.66, 1.1, 4.3, steppedLine: 0.77, 1.4, 5.8,
	scatteredRun: 0.19, 1, 2.9, briefRun: 0.2, 0.64, 5, partialLine: 0.7, 1.7, 3, repeatedLine: 0.87, 3.3, 15,
	stripLine: 0.25, 0.71, 3, stagedLine: 1.3, 2.8, 13, stagedRun: 0.92, 3, 23, stageLine: 1.2, 3.5, 10,
	stackLine: 1, 3.9, 10, writtenLine: 0.9, 2.1, 6.1, writtenRun: 0.76, 3.1, 14, storedLine: 1.6, 2.1, 9,
	storedRun: 1, 3.1, 13,
}
