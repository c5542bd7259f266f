package registry_test

import (
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"vqtc/core/fault"
	"vqtc/core/registry"
	"vqtc/core/tensor"
)

func identityAt(value, placement uint64) *tensor.Identity {
	id := tensor.DefaultIdentity(3, 2, 3, tensor.Complex128, false)
	id.ValueEpoch, id.PlacementEpoch = value, placement
	return id
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expect(t *testing.T, err error, code fault.Code, phrase string) {
	t.Helper()
	if got := fault.From(err, 0); got == nil || got.Code != code || !strings.Contains(got.Text, phrase) {
		t.Errorf("got %v, want code %d and %q", err, code, phrase)
	}
}

func bindError(r *registry.Registry, id *tensor.Identity) error {
	binding, err := r.Bind(id)
	binding.Release()
	return err
}

func TestAKnownIDKeepsItsMeaning(t *testing.T) {
	type d = tensor.Descriptor
	for _, c := range []struct {
		phrase string
		change func(*d)
	}{
		{"structure revision", func(d *d) { d.Tensor.Revision++ }},
		{"another source", func(d *d) { d.Source.Serial++ }},
		{"another metric", func(d *d) { d.Metric.NamespaceHigh++ }},
		{"another frame", func(d *d) { d.Frame.NamespaceLow++ }},
		{"another dtype", func(d *d) { d.DType = tensor.Float64 }},
		{"list of domains", func(d *d) { d.Domains[0], d.Domains[1] = d.Domains[1], d.Domains[0] }},
		{"list of domains", func(d *d) { d.Domains = d.Domains[:1] }},
		{"already known as", func(d *d) { d.Domains[0].Extent++ }},
		{"already known as", func(d *d) { d.Domains[1].Selected = []uint64{1, 0} }},
		{"already known as", func(d *d) { d.Domains[1].Parent = d.Domains[0].Token }},
		{"at revision 1", func(d *d) { d.Tensor.Serial, d.Source.Revision = 9, 2 }},
		{"at revision 1", func(d *d) { d.Tensor.Serial, d.Domains[1].Token.Revision = 9, 2 }},
	} {
		r, left := registry.New(), identityAt(7, 1).Left
		must(t, r.Add(left, 7, 1))
		c.change(&left) // in place, which also shows that the registry took a copy
		expect(t, r.Add(left, 7, 1), fault.Conflict, c.phrase)
		must(t, r.Add(identityAt(7, 1).Left, 7, 1))
	}
}

func TestBounds(t *testing.T) {
	r, d := registry.New(), identityAt(1, 1).Left
	for serial := range uint64(tensor.MaxTensors) {
		d.Tensor.Serial = serial + 1
		must(t, r.Add(d, 1, 1))
	}
	d.Tensor.Serial++
	expect(t, r.Add(d, 1, 1), fault.Limit, "8 tensors")

	r = registry.New()
	withNewDomains := func(serial uint64, axes int) tensor.Descriptor {
		d.Tensor.Serial, d.Domains = serial, make([]tensor.Domain, axes)
		for axis := range d.Domains {
			d.Domains[axis] = tensor.Domain{Step: 1, Token: tensor.Token{NamespaceLow: serial, Serial: uint64(axis + 1), Revision: 1}}
		}
		return d
	}
	for serial := range uint64(3) { // with the source, the metric and the frame, 27 tokens
		must(t, r.Add(withNewDomains(serial+1, 8), 1, 1))
	}
	expect(t, r.Add(withNewDomains(4, 6), 1, 1), fault.Limit, "32 tokens")
	must(t, r.Add(withNewDomains(5, 5), 1, 1))
}

func TestEpochsMustBeTheDeclaredOnes(t *testing.T) {
	r, id := registry.New(), identityAt(7, 2)
	must(t, r.Add(id.Output, 6, 1))
	must(t, bindError(r, id))
	if value, placement, err := r.Epochs(id.Output.Tensor); value != 6 || placement != 1 || err != nil {
		t.Errorf("the old output moved to epochs %d and %d: %v", value, placement, err)
	}
	expect(t, bindError(r, identityAt(6, 2)), fault.Conflict, "stale epoch")
	expect(t, bindError(r, identityAt(7, 1)), fault.Conflict, "stale epoch")
	expect(t, bindError(r, identityAt(8, 2)), fault.Conflict, "undeclared epoch")
	expect(t, r.Add(id.Left, 7, 3), fault.Conflict, "undeclared epoch")
	expect(t, r.Add(id.Left, 0, 2), fault.Argument, "value epoch is 0")

	must(t, r.BeginWrite(id.Output.Tensor))
	must(t, bindError(r, id))
	must(t, r.EndWrite(id.Output.Tensor, 8, 2))
	expect(t, bindError(r, id), fault.Conflict, "stale epoch")
}

func TestTheFence(t *testing.T) {
	r, id := registry.New(), identityAt(7, 1)
	right := id.Right.Tensor
	expect(t, r.BeginWrite(right), fault.Argument, "not in the registry")
	expect(t, r.BeginWrite(tensor.Token{}), fault.Argument, "invalid")
	first, err := r.Bind(id)
	must(t, err)
	second, err := r.Bind(id)
	must(t, err)
	first.Release()
	first.Release()
	expect(t, r.BeginWrite(right), fault.Conflict, "read lease")
	second.Release()
	expect(t, r.EndWrite(right, 8, 1), fault.State, "no write lease")

	must(t, r.BeginWrite(right))
	expect(t, r.BeginWrite(right), fault.Conflict, "write lease")
	expect(t, bindError(r, id), fault.Conflict, "write lease")
	must(t, r.BeginWrite(id.Left.Tensor)) // the refused Bind left no lease on its first input
	expect(t, r.EndWrite(right, 6, 2), fault.Conflict, "never go back")
	expect(t, r.EndWrite(right, 1<<63, 1), fault.Argument, "2^63-1")
	must(t, r.EndWrite(right, 8, 1))
	must(t, r.EndWrite(id.Left.Tensor, 8, 1))
	expect(t, bindError(r, id), fault.Conflict, "stale epoch")
	must(t, bindError(r, identityAt(8, 1)))
	right.Revision++
	expect(t, r.BeginWrite(right), fault.Conflict, "structure revision 1")
}

func TestARefusedBindRegistersNothing(t *testing.T) {
	r, id := registry.New(), identityAt(7, 1)
	must(t, r.Add(id.Output, 9, 1))
	expect(t, bindError(r, id), fault.Conflict, "stale epoch")
	_, _, err := r.Epochs(id.Left.Tensor)
	expect(t, err, fault.Argument, "not in the registry")
}

func TestLeasesFollowAModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		gram := func(epoch uint64) *tensor.Identity {
			id := identityAt(epoch, 1)
			id.Right, id.Output.Domains[1] = id.Left, id.Left.Domains[1]
			return id
		}
		r, input := registry.New(), gram(1).Left
		epoch, writing, live := uint64(1), false, []*registry.Binding(nil)
		agrees := func(err error, allowed bool) bool {
			if (err == nil) != allowed {
				t.Fatalf("allowed is %v, but got %v", allowed, err)
			}
			return allowed
		}
		agrees(r.Add(input, 1, 1), true)
		nearby := func(t *rapid.T) uint64 { return rapid.Uint64Range(epoch-1, epoch+1).Draw(t, "epoch") }
		t.Repeat(map[string]func(*rapid.T){
			"bind": func(t *rapid.T) {
				at := nearby(t)
				if binding, err := r.Bind(gram(at)); agrees(err, at == epoch && !writing) {
					live = append(live, binding)
				}
			},
			"release": func(*rapid.T) {
				if len(live) > 0 {
					live[0].Release()
					live = live[1:]
				}
			},
			"begin": func(*rapid.T) { writing = agrees(r.BeginWrite(input.Tensor), !writing && len(live) == 0) || writing },
			"end": func(t *rapid.T) {
				if at := nearby(t); agrees(r.EndWrite(input.Tensor, at, 1), writing && at >= epoch) {
					epoch, writing = at, false
				}
			},
		})
	})
}

// The race detector fails this test if a write lease ever coexists with another lease.
func TestLeasesExcludeAcrossThreads(t *testing.T) {
	r, left := registry.New(), identityAt(1, 1).Left
	must(t, r.Add(left, 1, 1))
	value := uint64(1) // always the value epoch at which it was written
	var threads sync.WaitGroup
	for range 4 {
		threads.Go(func() {
			for range 300 {
				epoch, _, _ := r.Epochs(left.Tensor)
				id := identityAt(epoch, 1)
				id.Right, id.Output.Domains[1] = id.Left, id.Left.Domains[1]
				if binding, err := r.Bind(id); err == nil {
					if value != epoch {
						t.Errorf("read the value of epoch %d at epoch %d", value, epoch)
					}
					binding.Release()
				}
				if r.BeginWrite(left.Tensor) == nil {
					value++
					if err := r.EndWrite(left.Tensor, value, 1); err != nil {
						t.Error(err)
					}
				}
			}
		})
	}
	threads.Wait()
}
