package tensor_test

import (
	"fmt"
	"math"
	"math/big"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"vqtc/core/fault"
	"vqtc/core/tensor"
)

func token(serial uint64) tensor.Token {
	return tensor.Token{NamespaceLow: 1, Serial: serial, Revision: 1}
}

func affine(serial, extent uint64) tensor.Domain {
	return tensor.Domain{Token: token(serial), Extent: extent, Step: 1}
}

func child(parentCoordinate uint64, selected ...uint64) tensor.Domain {
	return tensor.Domain{Token: token(2), Parent: token(1), ParentCoordinate: parentCoordinate,
		Extent: uint64(len(selected)), Selected: append([]uint64{}, selected...)}
}

func describe(domains ...tensor.Domain) *tensor.Descriptor {
	return &tensor.Descriptor{Tensor: token(1), Source: token(1), Metric: token(1), Frame: token(1), Domains: domains}
}

func expect(t *testing.T, err error, code fault.Code, phrase string) {
	t.Helper()
	if err == nil || fault.From(err, 0).Code != code || !strings.Contains(err.Error(), phrase) {
		t.Errorf("got %v, want code %d and %q", err, code, phrase)
	}
}

func TestDefaultIdentityIsLaidOutLikeTheFixture(t *testing.T) {
	for adjoint, want := range map[bool]string{false: "[1 1 1 2 2 1 3 3 2 3]", true: "[2 1 1 2 2 1 3 4 2 3]"} {
		id := tensor.DefaultIdentity(3, 2, 5, tensor.Float64, adjoint)
		serials := []uint64{id.Operation.Serial}
		for _, d := range id.Descriptors() {
			serials = append(serials, d.Tensor.Serial, d.Domains[0].Token.Serial, d.Domains[1].Token.Serial)
		}
		if got := fmt.Sprint(serials); got != want {
			t.Errorf("serials %s, want %s", got, want)
		}
		if got, want := id.Left.Source.String(), fmt.Sprintf("0x%x/1@1", "vqtc-default-ids"); got != want {
			t.Errorf("source %s, want %s", got, want)
		}
		if allocations := testing.AllocsPerRun(10, func() {
			if err := id.Check(3, 2, 5, tensor.Float64); err != nil {
				t.Fatal(err)
			}
		}); allocations != 0 {
			t.Errorf("Check allocates %v times", allocations)
		}
	}
}

func TestIdentityRefusals(t *testing.T) {
	type id = tensor.Identity
	for _, c := range []struct {
		phrase string
		code   fault.Code
		change func(*id)
	}{
		{"operation token", fault.Argument, func(i *id) { i.Operation.Serial = 0 }},
		{"value epoch is 0", fault.Argument, func(i *id) { i.ValueEpoch = 0 }},
		{"placement epoch", fault.Argument, func(i *id) { i.PlacementEpoch = 1 << 63 }},
		{"left descriptor: tensor token", fault.Argument, func(i *id) { i.Left.Tensor.Revision = 0 }},
		{"right descriptor: source token", fault.Argument, func(i *id) { i.Right.Source = tensor.Token{Serial: 1, Revision: 1} }},
		{"output descriptor: metric token", fault.Argument, func(i *id) { i.Output.Metric = tensor.Token{} }},
		{"frame token", fault.Argument, func(i *id) { i.Output.Frame.Serial = 0 }},
		{"dtype 7 is unknown", fault.Argument, func(i *id) { i.Left.DType = 7 }},
		{"its dtype is float64", fault.Argument, func(i *id) { i.Right.DType = tensor.Float64 }},
		{"has 1 axes", fault.Argument, func(i *id) { i.Right.Domains = i.Right.Domains[:1] }},
		{"limit of 8", fault.Limit, func(i *id) { i.Left.Domains = make([]tensor.Domain, 9) }},
		{"axis 1 has extent 5", fault.Argument, func(i *id) { i.Left.Domains[1].Extent = 5 }},
		{"axis 0: an affine domain's step", fault.Argument, func(i *id) { i.Left.Domains[0].Step = 0 }},
		{"right input's rows", fault.Argument, func(i *id) { i.Right.Domains[0].Token.Serial = 9 }},
		{"output's rows", fault.Argument, func(i *id) { i.Output.Domains[0].Token.Serial = 9 }},
		// B and P have one extent, so only their tokens tell them apart.
		{"output's columns", fault.Argument, func(i *id) { i.Output.Domains[1] = i.Left.Domains[0] }},
		{"already known as", fault.Conflict, func(i *id) { i.Right.Domains[0].Begin = 1 }},
		{"already known as", fault.Conflict, func(i *id) { i.Right.Domains[0].Selected = []uint64{0, 1, 2} }},
		{"known at revision 1", fault.Conflict, func(i *id) { i.Right.Domains[0].Token.Revision = 2 }},
		{"known at revision 1", fault.Conflict, func(i *id) { i.Output.Source.Revision = 2 }},
		{"another list of domains", fault.Conflict, func(i *id) { i.Right.Tensor = i.Left.Tensor }},
	} {
		identity := tensor.DefaultIdentity(3, 2, 3, tensor.Complex128, false)
		c.change(identity)
		expect(t, identity.Check(3, 2, 3, tensor.Complex128), c.code, c.phrase)
	}
}

func TestOneTensorMayBeBothInputsButNotTheOutput(t *testing.T) {
	square := *describe(affine(1, 2), affine(1, 2))
	id := tensor.Identity{Operation: token(1), ValueEpoch: 1, PlacementEpoch: 1, Left: square, Right: square, Output: square}
	expect(t, id.Check(2, 2, 2, tensor.Complex128), fault.Conflict, "both an input and the output")
	id.Output.Tensor = token(2)
	if err := id.Check(2, 2, 2, tensor.Complex128); err != nil {
		t.Error(err)
	}
}

func TestIdentityTakesSelectedAndDependentDomainsAndClonesThem(t *testing.T) {
	build := func() *tensor.Identity {
		id := tensor.DefaultIdentity(3, 2, 0, tensor.Complex128, false)
		id.Left.Domains[1], id.Output.Domains[0] = child(4, 9, 7), child(4, 9, 7)
		id.Right.Domains[1], id.Output.Domains[1] = child(5), child(5)
		return id
	}
	id := build()
	if err := id.Check(3, 2, 0, tensor.Complex128); err != nil {
		t.Fatal(err)
	}
	clone := id.Clone()
	id.Left.Domains[1].Selected[0]++
	id.Right.Domains[0].Extent++
	if !reflect.DeepEqual(clone, build()) {
		t.Errorf("the clone is %+v", clone)
	}
}

func TestDomainRefusals(t *testing.T) {
	orphan, selfish, short, grandchild := affine(1, 1), child(0), child(0, 1, 2), child(5)
	orphan.ParentCoordinate, selfish.Parent, short.Extent = 3, selfish.Token, 3
	grandchild.Token, grandchild.Parent = token(3), token(2)
	halfParent := child(0)
	halfParent.Parent.Revision = 0
	expect(t, describe(orphan).Check(), fault.Argument, "needs a parent token")
	expect(t, describe(selfish).Check(), fault.Argument, "its own parent")
	expect(t, describe(halfParent).Check(), fault.Argument, "parent: domain token")
	expect(t, describe(short).Check(), fault.Argument, "2 coordinates are selected")
	expect(t, describe(child(0, 4, 5, 4)).Check(), fault.Argument, "coordinate 4 is selected twice")
	expect(t, describe(child(0, make([]uint64, 17)...)).Check(), fault.Limit, "limit of 16")
	expect(t, describe(child(3), affine(1, 3)).Check(), fault.Conflict, "coordinate 3, which its parent")
	expect(t, describe(grandchild, child(0, 5)).Check(), fault.Limit, "one level")
	expect(t, describe(affine(1, 1<<32), affine(2, 1<<31)).Check(), fault.Limit, "product of the extents")
	for _, fits := range []*tensor.Descriptor{
		describe(), describe(affine(1, math.MaxInt64)), describe(affine(1, 1<<62), affine(2, 1<<62), affine(3, 0)),
	} {
		if err := fits.Check(); err != nil {
			t.Error(err)
		}
	}
}

func TestAffineCoordinatesAgreeWithBigIntegers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		d := tensor.Domain{Token: token(1), Extent: rapid.Uint64Min(1).Draw(t, "extent"),
			Begin: rapid.Uint64().Draw(t, "begin"), Step: rapid.Uint64Min(1).Draw(t, "step")}
		exact := func(ordinal uint64) *big.Int {
			n := new(big.Int).SetUint64(ordinal)
			return n.Add(n.Mul(n, new(big.Int).SetUint64(d.Step)), new(big.Int).SetUint64(d.Begin))
		}
		if err, fits := d.Check(), exact(d.Extent-1).IsUint64(); (err == nil) != fits {
			t.Fatalf("fits is %v, but Check gives %v", fits, err)
		} else if !fits {
			return
		}
		ordinal := rapid.Uint64Max(d.Extent-1).Draw(t, "ordinal")
		coordinate, ok := d.Coordinate(ordinal)
		if back, found := d.Ordinal(coordinate); !ok || coordinate != exact(ordinal).Uint64() || !found || back != ordinal {
			t.Fatalf("ordinal %d gives %d, which gives %d", ordinal, coordinate, back)
		}
		if _, found := d.Ordinal(coordinate + 1); found && d.Step > 1 && coordinate < math.MaxUint64 {
			t.Fatal("found a coordinate between two steps")
		}
		if _, found := d.Ordinal(d.Begin - 1); found && d.Begin > 0 {
			t.Fatal("found a coordinate before the first")
		}
		if _, ok := d.Coordinate(d.Extent); ok {
			t.Fatal("found an ordinal after the last")
		}
	})
}

func TestSelectedCoordinatesKeepTheirOrder(t *testing.T) {
	d := child(0, 40, 7, 19)
	coordinate, _ := d.Coordinate(2)
	ordinal, _ := d.Ordinal(7)
	if _, found := d.Ordinal(8); coordinate != 19 || ordinal != 1 || found {
		t.Errorf("got %d, %d, %v", coordinate, ordinal, found)
	}
}

func TestBlockNamesRangesAndEpochs(t *testing.T) {
	d := describe(affine(1, 3), child(2, 8, 9))
	d.Source.Revision = 5
	got, err := d.Block([]uint64{2, 0}, []uint64{3, 2}, 7)
	want := tensor.ValueRef{ValueEpoch: 7, SourceRevision: 5, BlockKey: tensor.BlockKey{
		Tensor: token(1), Axes: 2, ParentCoordinates: [8]uint64{0, 2}, Begin: [8]uint64{2, 0}, End: [8]uint64{3, 2}}}
	if err != nil || got != want {
		t.Errorf("got %+v, %v", got, err)
	}
	for phrase, ranges := range map[string][2][]uint64{
		"axis 1: [0, 3)": {{0, 0}, {1, 3}}, "axis 0: [2, 1)": {{2, 0}, {1, 2}}, "1 begins": {{0}, {1, 1}}, "0 ends": {{0, 0}, nil},
	} {
		_, err := d.Block(ranges[0], ranges[1], 7)
		expect(t, err, fault.Argument, phrase)
	}
	_, err = d.Block([]uint64{0, 0}, []uint64{0, 0}, 0)
	expect(t, err, fault.Argument, "value epoch")
	_, err = describe(make([]tensor.Domain, 9)...).Block(make([]uint64, 9), make([]uint64, 9), 1)
	expect(t, err, fault.Limit, "limit of 8")
}

func TestRaggedChildrenHaveDistinctUnpaddedKeys(t *testing.T) {
	var catalog tensor.Catalog
	keys := map[tensor.BlockKey]bool{}
	for parent, coordinates := range [][]uint64{{4, 6}, {}, {1, 5, 3}} {
		d := describe(child(uint64(parent), coordinates...))
		if index, err := catalog.Add(d); index != 0 || err != nil {
			t.Fatalf("parent %d: index %d, %v", parent, index, err)
		}
		length := uint64(len(coordinates))
		block, err := d.Block([]uint64{0}, []uint64{length}, 1)
		if err != nil {
			t.Fatal(err)
		}
		keys[block.BlockKey] = true
		_, err = d.Block([]uint64{0}, []uint64{length + 1}, 1)
		expect(t, err, fault.Argument, "not a range")
	}
	if len(keys) != 3 {
		t.Errorf("%d distinct keys", len(keys))
	}
	_, err := catalog.Add(describe(child(2, 1, 3, 5)))
	expect(t, err, fault.Conflict, "coordinates [1 5 3]")
	adopted := child(7, 1)
	adopted.Parent = token(9)
	_, err = catalog.Add(describe(adopted))
	expect(t, err, fault.Conflict, "already known as")
}
