package budget

import (
	"errors"
	"math"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"vqtc/core/fault"
)

func TestABundleIsItsCensusAndItsBuffersDoNotMeet(t *testing.T) {
	census := Census{{"a", Working, 3, 100}, {"held", Declared, 1, 7}, {"out", Output, 1, 50}, {"none", Working, 0, 9}, {"b", Working, 2, 64}}
	var ledger Ledger
	before := MappedBytes()
	bundle, err := ledger.Reserve(census, math.MaxInt)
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
	_, err := ledger.Reserve(Census{{"a", Working, 1, 4096}, {"out", Output, 1, 1 << 60}}, math.MaxInt)
	if refusal, _ := errors.AsType[*fault.Error](err); refusal == nil || refusal.Code != fault.Admission || ledger.Held() != 0 || MappedBytes() != before {
		t.Fatalf("error %v, %d held", err, ledger.Held())
	}
}

func resident(t *testing.T, bytes []byte) (count int) {
	pages := make([]byte, (len(bytes)+pageBytes-1)/pageBytes)
	_, _, errno := unix.Syscall(unix.SYS_MINCORE, uintptr(unsafe.Pointer(&bytes[0])), uintptr(len(bytes)), uintptr(unsafe.Pointer(&pages[0])))
	if errno != 0 {
		t.Fatal(errno)
	}
	for _, page := range pages {
		count += int(page&1) * pageBytes
	}
	return count
}

func TestAnEarlierCallsPagesStayOnlyWithinTheLimit(t *testing.T) {
	const large, small = 16 << 20, 4 << 20
	for room, want := range map[int]int{0: small, large: large} {
		dropRoomy(0)
		block, _ := mapWorking(large, 0)
		for i := 0; i < large; i += pageBytes {
			block.Bytes[i] = 1
		}
		block.Free()
		block, _ = mapWorking(small, room)
		if got := resident(t, block.Bytes[:roomyBytes]); got != want {
			t.Errorf("with room for %d more, %d bytes are resident; want %d", room, got, want)
		}
		block.Free()
	}
}
