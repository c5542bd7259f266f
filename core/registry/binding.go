package registry

import "vqtc/core/tensor"

// Binding holds the read leases of one operation on its two inputs.
type Binding struct {
	registry *Registry
	inputs   []int // indexes of records; nil once released
}

// Bind registers what is new in id, checks its epochs and takes read leases on both inputs. If it
// fails, the registry is unchanged.
//
// The inputs must be at exactly id's epochs. The output may be at earlier ones, or under a write
// lease, since an operation's result is private and leaves the tensor's old value alone.
func (r *Registry) Bind(id *tensor.Identity) (*Binding, error) {
	id = id.Clone()
	given := epochs{id.ValueEpoch, id.PlacementEpoch}
	binding := &Binding{registry: r}
	err := r.change(func(next *contents) error {
		for _, input := range []*tensor.Descriptor{&id.Left, &id.Right} {
			index, err := next.lease(input, given)
			if err != nil {
				return err
			}
			binding.inputs = append(binding.inputs, index)
		}
		index, err := next.add(&id.Output, given)
		if err != nil {
			return err
		}
		return next.records[index].checkNotStale(id.Output.Tensor, given)
	})
	if err != nil {
		return nil, err
	}
	return binding, nil
}

func (c *contents) lease(input *tensor.Descriptor, given epochs) (index int, err error) {
	index, err = c.add(input, given)
	if err != nil {
		return 0, err
	}
	known := &c.records[index]
	if known.writing {
		return 0, errWriting(input.Tensor)
	}
	known.readers++
	return index, known.checkCurrent(input.Tensor, given)
}

// Release returns the leases. Releasing nil, or releasing again, does nothing.
func (b *Binding) Release() {
	if b == nil {
		return
	}
	b.registry.mutex.Lock()
	defer b.registry.mutex.Unlock()
	for _, index := range b.inputs {
		b.registry.records[index].readers--
	}
	b.inputs = nil
}
