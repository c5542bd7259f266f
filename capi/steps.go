package main

// #include "guest.h"
import "C"

import (
	"cmp"
	"unsafe"

	"vqtc/core"
	"vqtc/core/fault"
	"vqtc/core/tensor"
)

func packetOf(packet core.Packet, err error) (C.vqtc_packet, error) {
	return C.vqtc_packet{
		data: unsafe.Pointer(unsafe.SliceData(packet.Data)), size: C.int64_t(len(packet.Data)),
		receiver: C.int64_t(packet.Receiver),
	}, err
}

//export goSessionContribution
func goSessionContribution(h handle, row C.int64_t, out *C.vqtc_contribution) C.vqtc_status {
	return onSession(h, func(s *core.Session) error {
		return answer("contribution", out, func() (C.vqtc_contribution, error) {
			c, err := s.Contribution(int(row))
			return C.vqtc_contribution{
				row: C.int64_t(c.Row), input_owner: C.int64_t(c.InputOwner), executor: C.int64_t(c.Executor),
				output_owner: C.int64_t(c.OutputOwner),
				left:         valueRefOf(c.Left), right: valueRefOf(c.Right), output: valueRefOf(c.Output),
			}, err
		})
	})
}

//export goSessionManifest
func goSessionManifest(h handle, out *C.vqtc_packet) C.vqtc_status {
	return onSession(h, func(s *core.Session) error {
		return answer("manifest", out, func() (C.vqtc_packet, error) {
			manifest, err := s.Manifest()
			return packetOf(core.Packet{Data: manifest, Receiver: fault.None}, err)
		})
	})
}

//export goSessionCheckManifest
func goSessionCheckManifest(h handle, data unsafe.Pointer, size C.int64_t) C.vqtc_status {
	return onSession(h, func(s *core.Session) error {
		manifest, err := array("data", (*byte)(data), int(size))
		if err != nil {
			return err
		}
		return s.CheckManifest(manifest)
	})
}

// rowView views one contiguous row.
func rowView(name string, data unsafe.Pointer, columns int) (tensor.View, error) {
	values, err := array(name, (*float64)(data), columns)
	return tensor.ViewOf(values, columns), err
}

//export goSessionProduce
func goSessionProduce(h handle, row C.int64_t, left, right unsafe.Pointer, out *C.vqtc_packet) C.vqtc_status {
	return onSession(h, func(s *core.Session) error {
		return answer("packet", out, func() (C.vqtc_packet, error) {
			op := s.Operation()
			leftRow, leftErr := rowView("left", left, op.Left)
			rightRow, rightErr := rowView("right", right, op.Right)
			if err := cmp.Or(leftErr, rightErr); err != nil {
				return C.vqtc_packet{}, err
			}
			return packetOf(s.Produce(int(row), leftRow, rightRow))
		})
	})
}

//export goSessionConsume
func goSessionConsume(h handle, data unsafe.Pointer, size C.int64_t, next *C.vqtc_packet) C.vqtc_status {
	return onSession(h, func(s *core.Session) error {
		packet, err := array("data", (*byte)(data), int(size))
		if err != nil {
			return err
		}
		if next == nil && s.Operation().ExecutorShift == 0 {
			next = new(C.vqtc_packet)
		}
		return answer("next", next, func() (C.vqtc_packet, error) { return packetOf(s.Consume(packet)) })
	})
}

//export goSessionRetire
func goSessionRetire(h handle, row C.int64_t) C.vqtc_status {
	return onSession(h, func(s *core.Session) error { return s.Retire(int(row)) })
}

//export goSessionPublish
func goSessionPublish(h handle, out *handle) C.vqtc_status {
	return guard(func() error {
		return create("result", out, func() (published handle, err error) {
			err = sessions.use(h, func(s *core.Session) error {
				published, err = publish(s.Publish())
				return err
			})
			return published, err
		})
	})
}
