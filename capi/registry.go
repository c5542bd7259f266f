package main

// #include "guest.h"
import "C"

import (
	"cmp"

	"vqtc/core/registry"
	"vqtc/core/tensor"
)

var registries = newTable[*registry.Registry]("registry")

//export goRegistryCreate
func goRegistryCreate(out *handle) C.vqtc_status {
	return guard(func() error {
		return create("registry", out, func() (handle, error) { return registries.add(registry.New()), nil })
	})
}

//export goRegistryDestroy
func goRegistryDestroy(h handle) C.vqtc_status {
	return guard(func() error { return registries.destroy(h, func(*registry.Registry) {}) })
}

//export goRegistryAdd
func goRegistryAdd(h handle, given *C.vqtc_descriptor, valueEpoch, placementEpoch C.uint64_t) C.vqtc_status {
	return guard(func() error {
		return registries.share(h, func(r *registry.Registry) error {
			descriptor, err := readDescriptor("descriptor", given)
			if err != nil {
				return err
			}
			return r.Add(descriptor, uint64(valueEpoch), uint64(placementEpoch))
		})
	})
}

func onTensor(h handle, token *C.vqtc_token, body func(*registry.Registry, tensor.Token) error) C.vqtc_status {
	return guard(func() error {
		if err := checkPointer("tensor", token); err != nil {
			return err
		}
		return registries.share(h, func(r *registry.Registry) error { return body(r, tokenOf(*token)) })
	})
}

//export goRegistryEpochs
func goRegistryEpochs(h handle, token *C.vqtc_token, valueEpoch, placementEpoch *C.uint64_t) C.vqtc_status {
	return onTensor(h, token, func(r *registry.Registry, t tensor.Token) error {
		value, placement, err := r.Epochs(t)
		err = cmp.Or(checkPointer("value_epoch", valueEpoch), checkPointer("placement_epoch", placementEpoch), err)
		if err == nil {
			*valueEpoch, *placementEpoch = C.uint64_t(value), C.uint64_t(placement)
		}
		return err
	})
}

//export goRegistryBeginWrite
func goRegistryBeginWrite(h handle, token *C.vqtc_token) C.vqtc_status {
	return onTensor(h, token, (*registry.Registry).BeginWrite)
}

//export goRegistryEndWrite
func goRegistryEndWrite(h handle, token *C.vqtc_token, valueEpoch, placementEpoch C.uint64_t) C.vqtc_status {
	return onTensor(h, token, func(r *registry.Registry, t tensor.Token) error {
		return r.EndWrite(t, uint64(valueEpoch), uint64(placementEpoch))
	})
}
