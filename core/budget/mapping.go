package budget

import (
	"math/bits"
	"slices"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"vqtc/core/fault"
)

const (
	pageBytes     = 4 << 10
	hugePageBytes = 2 << 20
	// SpareBytes bounds the freed memory that stays mapped, so that a repeated small call pays
	// for neither system calls nor page faults.
	SpareBytes  = 8 << 20
	spareBlocks = 16
)

// Block is memory off the Go heap: running out of it is an error rather than an abort, MPI may
// hold pointers into it, and it goes back to the system at once. Its contents start undefined.
type Block struct {
	Bytes   []byte
	mapping []byte
}

var spare struct {
	sync.Mutex
	blocks []Block // oldest first
	bytes  int
}

// Map returns a block of that many bytes.
func Map(bytes int) (Block, error) {
	if bytes == 0 {
		return Block{}, nil
	}
	size := sizeClass(bytes)
	block, found := takeSpare(size)
	if !found {
		var err error
		if block, err = mapFresh(size); err != nil {
			refusal := fault.New(fault.Admission, "the system refused %d bytes: %v", bytes, err)
			refusal.RequiredBytes = bytes
			return Block{}, refusal
		}
	}
	block.Bytes = block.Bytes[:bytes]
	return block, nil
}

// Free gives the block back. Freeing it again does nothing.
func (b *Block) Free() {
	block := *b
	*b = Block{}
	if size := cap(block.Bytes); size > SpareBytes {
		block.unmap()
	} else if size > 0 {
		spare.Lock()
		defer spare.Unlock()
		spare.blocks = append(spare.blocks, block)
		spare.bytes += size
		trimSpare(SpareBytes)
	}
}

// sizeClass rounds up by at most a quarter, and by less than a huge page.
func sizeClass(bytes int) int {
	step := min(max(1<<bits.Len(uint(bytes))/8, pageBytes), hugePageBytes)
	return (bytes + step - 1) &^ (step - 1)
}

func takeSpare(size int) (Block, bool) {
	spare.Lock()
	defer spare.Unlock()
	for i, block := range slices.Backward(spare.blocks) {
		if cap(block.Bytes) == size {
			spare.blocks = slices.Delete(spare.blocks, i, i+1)
			spare.bytes -= size
			return block, true
		}
	}
	// Spares that this job cannot use must not add to its footprint.
	trimSpare(max(SpareBytes-size, 0))
	return Block{}, false
}

func trimSpare(keepBytes int) {
	for spare.bytes > keepBytes || len(spare.blocks) > spareBlocks {
		spare.bytes -= cap(spare.blocks[0].Bytes)
		spare.blocks[0].unmap()
		spare.blocks = slices.Delete(spare.blocks, 0, 1)
	}
}

func mapFresh(size int) (Block, error) {
	slack := 0
	if size >= hugePageBytes {
		slack = hugePageBytes
	}
	mapping, err := unix.Mmap(-1, 0, size+slack, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return Block{}, err
	}
	start := 0
	if slack > 0 {
		start = int(-uintptr(unsafe.Pointer(&mapping[0])) % hugePageBytes)
		_ = unix.Madvise(mapping[start:start+size], unix.MADV_HUGEPAGE) // only advice
	}
	return Block{Bytes: mapping[start : start+size : start+size], mapping: mapping}, nil
}

func (b *Block) unmap() {
	_ = unix.Munmap(b.mapping) // fails only for a range that was never mapped
}
