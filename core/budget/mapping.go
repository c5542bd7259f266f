package budget

import (
	"math/bits"
	"slices"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"vqtc/core/fault"
)

const (
	pageBytes     = 4 << 10
	hugePageBytes = 2 << 20
	// Freed memory stays mapped for a moment, so that a call which follows another pays for neither
	// system calls nor page faults. One block of up to roomyBytes does, and small ones up to smallBytes.
	roomyBytes  = 64 << 20
	smallBytes  = 4 << 20
	spareBlocks = 16
	spareTime   = time.Second
)

// Block is memory off the Go heap: running out of it is an error rather than an abort, MPI may
// hold pointers into it, and it goes back to the system promptly. Its contents start undefined.
type Block struct {
	Bytes   []byte
	mapping []byte
	touched int // the most bytes that any user has had
}

var spare struct {
	sync.Mutex
	small []Block // oldest first
	roomy Block
	timer *time.Timer
}

// Map returns a block of that many bytes.
func Map(bytes int) (Block, error) { return mapBlock(bytes, sizeClass(bytes)) }

// mapWorking is Map for memory that lives no longer than a call. What earlier calls left behind stays
// only if it fits the room that this call's limit leaves.
func mapWorking(bytes, room int) (Block, error) {
	if bytes <= hugePageBytes || bytes > roomyBytes {
		if bytes > roomyBytes {
			dropRoomy(0)
		} else if bytes > 0 {
			dropRoomy(room)
		}
		return Map(bytes)
	}
	block, err := mapBlock(bytes, roomyBytes) // what is never touched costs nothing
	if end := (bytes + hugePageBytes - 1) &^ (hugePageBytes - 1); block.touched-end > room {
		_ = unix.Madvise(block.Bytes[end:roomyBytes], unix.MADV_DONTNEED) // cannot fail on our own mapping
		block.touched = bytes
	}
	return block, err
}

func mapBlock(bytes, size int) (Block, error) {
	if bytes == 0 {
		return Block{}, nil
	}
	block := takeSpare(size)
	if block.Bytes == nil {
		var err error
		if block, err = mapFresh(size); err != nil {
			refusal := fault.New(fault.Admission, "the system refused %d bytes: %v", bytes, err)
			refusal.RequiredBytes = bytes
			return Block{}, refusal
		}
	}
	block.Bytes, block.touched = block.Bytes[:bytes], max(block.touched, bytes)
	return block, nil
}

// Free gives the block back. Freeing it again does nothing.
func (b *Block) Free() {
	block := *b
	*b = Block{}
	spare.Lock()
	defer spare.Unlock()
	switch size := cap(block.Bytes); {
	case size == roomyBytes:
		spare.roomy.unmap()
		spare.roomy = block
		if spare.timer == nil {
			spare.timer = time.AfterFunc(spareTime, func() { dropRoomy(0) })
		}
		spare.timer.Reset(spareTime)
	case size > smallBytes:
		block.unmap()
	case size > 0:
		spare.small = append(spare.small, block)
		for len(spare.small) > spareBlocks || smallTotal() > smallBytes {
			spare.small[0].unmap()
			spare.small = slices.Delete(spare.small, 0, 1)
		}
	}
}

func smallTotal() (bytes int) {
	for _, block := range spare.small {
		bytes += cap(block.Bytes)
	}
	return bytes
}

func dropRoomy(room int) {
	spare.Lock()
	defer spare.Unlock()
	if spare.roomy.touched > room {
		spare.roomy.unmap()
	}
}

// sizeClass rounds up by at most a quarter or a huge page, and never to the roomy size.
func sizeClass(bytes int) int {
	step := min(max(1<<bits.Len(uint(bytes))/8, pageBytes), hugePageBytes)
	if size := (bytes + step - 1) / step * step; size != roomyBytes {
		return size
	}
	return roomyBytes + hugePageBytes
}

func takeSpare(size int) (block Block) {
	spare.Lock()
	defer spare.Unlock()
	if size == roomyBytes {
		block, spare.roomy = spare.roomy, Block{}
	} else if i := slices.IndexFunc(spare.small, func(b Block) bool { return cap(b.Bytes) == size }); i >= 0 {
		block = spare.small[i]
		spare.small = slices.Delete(spare.small, i, i+1)
	}
	return block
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
	if b.mapping != nil {
		_ = unix.Munmap(b.mapping) // fails only for a range that was never mapped
	}
	*b = Block{}
}
