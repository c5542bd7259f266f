package main

// #include "guest.h"
import "C"

import (
	"cmp"
	"unsafe"

	"vqtc/core/fault"
	"vqtc/core/tensor"
)

func tokenOf(t C.vqtc_token) tensor.Token {
	return tensor.Token{
		NamespaceHigh: uint64(t.namespace_high), NamespaceLow: uint64(t.namespace_low),
		Serial: uint64(t.serial), Revision: uint64(t.revision),
	}
}

// words copies an array of uint64_t. The copy is never nil.
func words(name string, first *C.uint64_t, count int) ([]uint64, error) {
	given, err := array(name, (*uint64)(unsafe.Pointer(first)), count)
	return append([]uint64{}, given...), err
}

func readDomain(from *C.vqtc_domain) (domain tensor.Domain, err error) {
	domain = tensor.Domain{
		Token: tokenOf(from.token), Parent: tokenOf(from.parent), ParentCoordinate: uint64(from.parent_coordinate),
		Extent: uint64(from.extent), Begin: uint64(from.begin), Step: uint64(from.step),
	}
	switch {
	case from.selected == nil:
	case domain.Extent > tensor.MaxSelected:
		domain.Selected = []uint64{} // left unread, for Check to refuse
	default:
		domain.Selected, err = words("selected", from.selected, int(domain.Extent))
	}
	return domain, err
}

func readDescriptor(name string, from *C.vqtc_descriptor) (descriptor tensor.Descriptor, err error) {
	if err := checkPointer(name, from); err != nil {
		return descriptor, err
	}
	if from.axes > tensor.MaxAxes {
		return descriptor, fault.New(fault.Limit, "%s has %d axes; the limit is %d", name, from.axes, tensor.MaxAxes)
	}
	domains, err := array(name+".domains", from.domains, int(from.axes))
	descriptor = tensor.Descriptor{
		Tensor: tokenOf(from.tensor), Source: tokenOf(from.source), Metric: tokenOf(from.metric),
		Frame: tokenOf(from.frame), DType: tensor.DType(from.dtype), Domains: make([]tensor.Domain, len(domains)),
	}
	for axis := 0; axis < len(domains) && err == nil; axis++ {
		descriptor.Domains[axis], err = readDomain(&domains[axis])
	}
	return descriptor, err
}

func readIdentity(from *C.vqtc_identity) (*tensor.Identity, error) {
	if err := checkPointer("identity", from); err != nil {
		return nil, err
	}
	left, leftErr := readDescriptor("identity.left", &from.left)
	right, rightErr := readDescriptor("identity.right", &from.right)
	output, outputErr := readDescriptor("identity.output", &from.output)
	return &tensor.Identity{
		Operation: tokenOf(from.operation), ValueEpoch: uint64(from.value_epoch),
		PlacementEpoch: uint64(from.placement_epoch), Left: left, Right: right, Output: output,
	}, cmp.Or(leftErr, rightErr, outputErr)
}

func valueRefOf(value tensor.ValueRef) C.vqtc_value_ref {
	ref := C.vqtc_value_ref{
		tensor: C.vqtc_token{
			namespace_high: C.uint64_t(value.Tensor.NamespaceHigh), namespace_low: C.uint64_t(value.Tensor.NamespaceLow),
			serial: C.uint64_t(value.Tensor.Serial), revision: C.uint64_t(value.Tensor.Revision),
		},
		value_epoch: C.uint64_t(value.ValueEpoch), source_revision: C.uint64_t(value.SourceRevision),
		axes: C.int64_t(value.Axes),
	}
	for axis := range value.Axes {
		ref.parent_coordinates[axis] = C.uint64_t(value.ParentCoordinates[axis])
		ref.begin[axis], ref.end[axis] = C.uint64_t(value.Begin[axis]), C.uint64_t(value.End[axis])
	}
	return ref
}

//export goDescriptorBlock
func goDescriptorBlock(given *C.vqtc_descriptor, begin, end *C.uint64_t, valueEpoch C.uint64_t,
	out *C.vqtc_value_ref,
) C.vqtc_status {
	return guard(func() error {
		return answer("block", out, func() (none C.vqtc_value_ref, _ error) {
			descriptor, err := readDescriptor("descriptor", given)
			begins, beginErr := words("begin", begin, len(descriptor.Domains))
			ends, endErr := words("end", end, len(descriptor.Domains))
			if err := cmp.Or(err, beginErr, endErr); err != nil {
				return none, err
			}
			block, err := descriptor.Block(begins, ends, uint64(valueEpoch))
			return valueRefOf(block), err
		})
	})
}
