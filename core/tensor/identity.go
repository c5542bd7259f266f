package tensor

import (
	"cmp"

	"vqtc/core/fault"
)

// Identity says what an operation reads and writes, whatever the placement.
type Identity struct {
	Operation                  Token
	ValueEpoch, PlacementEpoch uint64
	Left, Right, Output        Descriptor
}

// Roles names the descriptors of an identity, in the order of Descriptors.
var Roles = [3]string{"left", "right", "output"}

// Descriptors lists both inputs and then the output.
func (id *Identity) Descriptors() [3]*Descriptor {
	return [3]*Descriptor{&id.Left, &id.Right, &id.Output}
}

// The namespace of default identities spells "vqtc-default-ids".
const (
	defaultNamespaceHigh = 0x767174632d646566
	defaultNamespaceLow  = 0x61756c742d696473
)

// DefaultIdentity describes a row contraction whose host gave no identity.
func DefaultIdentity(rows, left, right int, dtype DType, adjoint bool) *Identity {
	token := func(serial uint64) Token { return Token{defaultNamespaceHigh, defaultNamespaceLow, serial, 1} }
	domain := func(serial uint64, extent int) Domain {
		return Domain{Token: token(serial), Extent: uint64(extent), Step: 1}
	}
	p, a, b := domain(1, rows), domain(2, left), domain(3, right)
	axes := []Domain{p, a, p, b, a, b}
	matrix := func(serial uint64, domains []Domain) Descriptor {
		return Descriptor{token(serial), token(1), token(1), token(1), dtype, domains}
	}
	operation, output := uint64(1), uint64(3)
	if adjoint {
		operation, output = 2, 4
	}
	return &Identity{
		Operation: token(operation), ValueEpoch: 1, PlacementEpoch: 1,
		Left: matrix(1, axes[0:2:2]), Right: matrix(2, axes[2:4:4]), Output: matrix(output, axes[4:6:6]),
	}
}

// Clone returns a copy that shares no memory with id.
func (id *Identity) Clone() *Identity {
	clone := *id
	clone.Left, clone.Right, clone.Output = id.Left.Clone(), id.Right.Clone(), id.Output.Clone()
	return &clone
}

// Check refuses an identity that is invalid, gives one ID two meanings, or does not describe the
// contraction of a rows x left with a rows x right matrix.
func (id *Identity) Check(rows, left, right int, dtype DType) error {
	if err := cmp.Or(id.Operation.Check(KindOperation), CheckEpochs(id.ValueEpoch, id.PlacementEpoch)); err != nil {
		return within("identity", err)
	}
	var catalog Catalog
	shapes := [3][2]int{{rows, left}, {rows, right}, {left, right}}
	for role, d := range id.Descriptors() {
		_, err := catalog.Add(d)
		if err == nil {
			err = d.checkMatrix(shapes[role], dtype)
		}
		if err != nil {
			return within("the identity's "+Roles[role]+" descriptor", err)
		}
	}
	return id.checkRoles()
}

func (d *Descriptor) checkMatrix(shape [2]int, dtype DType) error {
	if len(d.Domains) != len(shape) {
		return fault.New(fault.Argument, "it has %d axes, but a row contraction needs 2", len(d.Domains))
	}
	if d.DType != dtype {
		return fault.New(fault.Argument, "its dtype is %v, but the operation's is %v", d.DType, dtype)
	}
	for axis, extent := range shape {
		if extent < 0 || d.Domains[axis].Extent != uint64(extent) {
			return fault.New(fault.Argument, "axis %d has extent %d, but the operation's is %d",
				axis, d.Domains[axis].Extent, extent)
		}
	}
	return nil
}

func (id *Identity) checkRoles() error {
	err := cmp.Or(
		sameDomain("the right input's rows", &id.Right.Domains[0], "the left input's rows", &id.Left.Domains[0]),
		sameDomain("the output's rows", &id.Output.Domains[0], "the left input's columns", &id.Left.Domains[1]),
		sameDomain("the output's columns", &id.Output.Domains[1], "the right input's columns", &id.Right.Domains[1]))
	if err == nil && (id.Output.Tensor.SameID(id.Left.Tensor) || id.Output.Tensor.SameID(id.Right.Tensor)) {
		return fault.New(fault.Conflict, "identity: tensor %v is both an input and the output; give the output a serial of its own",
			id.Output.Tensor)
	}
	return err
}

func sameDomain(name string, d *Domain, otherName string, other *Domain) error {
	if d.Equal(other) {
		return nil
	}
	return fault.New(fault.Argument, "identity: %s have domain %v, but must share that of %s, %v", name, d, otherName, other)
}
