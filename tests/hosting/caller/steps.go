package caller

// #include "handles.h"
import "C"

import (
	"slices"
	"unsafe"
)

func (h *host) row(columns C.int64_t) unsafe.Pointer {
	if columns > maxColumns {
		return nil
	}
	bits := zeroed[C.int64_t](&h.script, 2*maxColumns)
	bits[0] = h.number(0x3ff << 52) // usually 1.0
	return unsafe.Pointer(orNull(&h.script, &bits[0]))
}

func (h *host) copyPacket(status C.vqtc_status, packet *C.vqtc_packet, into *[]byte) C.vqtc_status {
	if status == C.VQTC_OK && packet != nil && packet.size > 0 {
		*into = slices.Clone(unsafe.Slice((*byte)(packet.data), packet.size))
	}
	return status
}

// damage usually returns the bytes as they are, at any alignment.
func (h *host) damage(bytes []byte) (unsafe.Pointer, C.int64_t) {
	room := zeroed[byte](&h.script, len(bytes)+512)[h.choose(8):]
	copy(room, bytes)
	if h.rarely() {
		room[h.choose(256)] ^= byte(h.choose(256))
	}
	return unsafe.Pointer(orNull(&h.script, &room[0])), min(h.number(len(bytes)), C.int64_t(len(room)))
}

func (h *host) produce() C.vqtc_status {
	s, packet := h.pick(sessionKind), out[C.vqtc_packet](&h.script)
	status := C.vqtc_session_produce(C.as_vqtc_session(s.handle), h.number(int(s.row)), h.row(s.left), h.row(s.right), packet)
	return h.copyPacket(status, packet, &h.packet)
}

func (h *host) consume() C.vqtc_status {
	data, size := h.damage(h.packet)
	next := out[C.vqtc_packet](&h.script)
	return h.copyPacket(C.vqtc_session_consume(h.session(), data, size, next), next, &h.packet)
}

func (h *host) retire() C.vqtc_status {
	s := h.pick(sessionKind)
	status := C.vqtc_session_retire(C.as_vqtc_session(s.handle), h.number(int(s.row)))
	if status == C.VQTC_OK {
		s.row++
	}
	return status
}

func (h *host) publish() C.vqtc_status {
	return keep(h, object{kind: resultKind}, func(slot **C.vqtc_result) C.vqtc_status {
		return C.vqtc_session_publish(h.session(), slot)
	})
}

// allSteps reaches the later steps, which a random order seldom does.
func (h *host) allSteps() C.vqtc_status {
	steps := []func() C.vqtc_status{h.createSession, h.produce, h.consume, h.retire, h.produce, h.consume, h.retire, h.publish}
	var status C.vqtc_status
	for _, step := range steps[:len(steps)-h.choose(len(steps))] {
		if status = step(); status != C.VQTC_OK {
			break
		}
	}
	return status
}
