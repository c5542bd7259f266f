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
	multiplyCycle: 1.1, starvedCycle: 0.29, lanewiseStep: 2.7, lanewiseVector: 2.6, narrowStep: 2.5,
	narrowRow: 0.36, narrowDot: 0.63, turnedStep: 1.6, turnedRow: 0.19, turnedDot: 0.26, tileStart: 13,
	tileVector: 0.66, narrowEnd: 0.84,
	tileCall: 40, prefetchingTile: 29, prefetchingUnit: 140, unitStart: 140, tableEntry: 1.9, blockStart: 280,
	layoutStrip: 130,
	packedValue: 0.48, packedRun: 2.6, turnedValue: 0.55, gatheredValue: 1.3, gatheredRow: 4.3, packCall: 29,
	packedUnit: 54,
	copyStart: 660, copiedValue: 0.15, copiedRun: 3.1, transposedValue: 0.55, transposedRow: 12,
	copiedElement: 1.1, copiedRow: 5.6,
	crowdedLine: 0.84, streamedLine: 4.2, streamedCopy: 6.2, streamedRun: 14,
	awaitedLine: 0.51, 1.2, 7.2, awaitedRun: 0.62, 2.3, 25, prefetchedLine: 0.48, 1.5, 5.3,
	prefetchedRun: 0.45, 1.6, 8.9, repeatedLine: 1.1, 3.3, 15, stripLine: 0.39, 0.7, 3,
	stagedLine: 1.2, 2.4, 8.6, stagedRun: 0.93, 3.1, 24, stageLine: 1.3, 3.5, 10, stackLine: 0.91, 2.6, 10,
	writtenLine: 1, 2.1, 4.6, writtenRun: 0.97, 3.2, 14, storedLine: 2, 2.1, 6.6, storedRun: 1.2, 5.1, 18,
}
