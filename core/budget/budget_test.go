package budget

import (
	"errors"
	"testing"
	"unsafe"

	"vqtc/core/fault"
)

func TestABundleIsItsCensusAndItsBuffersDoNotMeet(t *testing.T) {
	census := Census{{"a", Working, 3, 100}, {"held", Declared, 1, 7}, {"out", Output, 1, 50}, {"none", Working, 0, 9}, {"b", Working, 2, 64}}
	var ledger Ledger
	before := MappedBytes()
	bundle, err := ledger.Reserve(census)
	if want := 3*128 + 7 + 50 + 2*64; err != nil || census.Total() != want || ledger.Held() != want || bundle.Peak() != want {
		t.Fatalf("total %d, held %d, error %v; want %d", census.Total(), ledger.Held(), err, want)
	}
	buffers := [][]byte{bundle.Buffer(0, 0), bundle.Buffer(0, 1), bundle.Buffer(0, 2), bundle.Buffer(4, 0), bundle.Buffer(4, 1), bundle.Output()}
	for mark, buffer := range buffers {
		for i := range buffer {
			buffer[i] = byte(mark)
		}
	}
	for mark, buffer := range buffers {
		if uintptr(unsafe.Pointer(&buffer[0]))%Alignment != 0 || buffer[0] != byte(mark) || buffer[len(buffer)-1] != byte(mark) {
			t.Errorf("buffer %d is misaligned or shared", mark)
		}
	}

	release := bundle.Publish()
	bundle.Release()
	bundle.Release()
	if ledger.Held() != 0 || MappedBytes() != before+50 || buffers[5][49] != 5 {
		t.Errorf("after release the ledger holds %d and %d are mapped", ledger.Held(), MappedBytes()-before)
	}
	if release(); MappedBytes() != before {
		t.Errorf("%d bytes are still mapped", MappedBytes()-before)
	}
}

func TestARefusalReservesNothing(t *testing.T) {
	var ledger Ledger
	before := MappedBytes()
	_, err := ledger.Reserve(Census{{"a", Working, 1, 4096}, {"out", Output, 1, 1 << 60}})
	if refusal, _ := errors.AsType[*fault.Error](err); refusal == nil || refusal.Code != fault.Admission || ledger.Held() != 0 || MappedBytes() != before {
		t.Fatalf("error %v, %d held", err, ledger.Held())
	}
}

func TestFreedBlocksAreReusedWithinABound(t *testing.T) {
	var blocks []Block
	for size := 1; size <= 2*SpareBytes; size += size/2 + 1 {
		block, _ := Map(size)
		blocks = append(blocks, block)
	}
	for i := range blocks {
		if blocks[i].Free(); spare.bytes > SpareBytes {
			t.Fatalf("%d bytes are spare", spare.bytes)
		}
	}
	first, _ := Map(5000)
	address := &first.Bytes[0]
	first.Free()
	if second, _ := Map(5001); &second.Bytes[0] != address {
		t.Error("a block of the same class was not reused")
	}
}
