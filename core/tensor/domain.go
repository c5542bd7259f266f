package tensor

import (
	"fmt"
	"math/bits"
	"slices"

	"vqtc/core/fault"
)

// MaxSelected is the most coordinates that a selected domain may list.
const MaxSelected = 16

// Domain is the ordered coordinates of one axis. Arithmetic and block ranges use ordinals, which
// run from 0 to Extent-1; the domain says what each stands for.
type Domain struct {
	Token Token
	// Parent is zero unless the domain depends on a coordinate of another. Such a ragged domain
	// keeps one token, and has coordinates of its own for each parent coordinate.
	Parent           Token
	ParentCoordinate uint64
	Extent           uint64
	// Ordinal i stands for Begin + i*Step, or for Selected[i] if that is not nil.
	Begin, Step uint64
	Selected    []uint64
}

// Dependent reports whether the domain has a parent.
func (d *Domain) Dependent() bool { return d.Parent != Token{} }

// Coordinate returns what an ordinal of a valid domain stands for.
func (d *Domain) Coordinate(ordinal uint64) (coordinate uint64, ok bool) {
	switch {
	case ordinal >= d.Extent:
		return 0, false
	case d.Selected != nil:
		return d.Selected[ordinal], true
	}
	return d.Begin + ordinal*d.Step, true
}

// Ordinal is the inverse of Coordinate.
func (d *Domain) Ordinal(coordinate uint64) (ordinal uint64, ok bool) {
	if d.Selected != nil {
		ordinal = uint64(slices.Index(d.Selected, coordinate))
	} else {
		ordinal = (coordinate - d.Begin) / d.Step
	}
	if found, ok := d.Coordinate(ordinal); !ok || found != coordinate {
		return 0, false
	}
	return ordinal, true
}

// Check refuses a domain whose tokens are invalid or whose coordinates repeat or overflow.
func (d *Domain) Check() error {
	if err := d.Token.Check(KindDomain); err != nil {
		return err
	}
	if err := d.checkParent(); err != nil {
		return err
	}
	if d.Selected != nil {
		return d.checkSelected()
	}
	if d.Step == 0 {
		return fault.New(fault.Argument, "an affine domain's step must be at least 1")
	}
	high, span := bits.Mul64(max(d.Extent, 1)-1, d.Step)
	if _, carry := bits.Add64(d.Begin, span, 0); high|carry != 0 {
		return fault.New(fault.Limit, "%d coordinates from %d in steps of %d pass the limit of 2^64-1",
			d.Extent, d.Begin, d.Step)
	}
	return nil
}

func (d *Domain) checkParent() error {
	if !d.Dependent() {
		if d.ParentCoordinate != 0 {
			return fault.New(fault.Argument, "parent coordinate %d needs a parent token", d.ParentCoordinate)
		}
		return nil
	}
	if err := d.Parent.Check(KindDomain); err != nil {
		return within("parent", err)
	}
	if d.Parent.SameID(d.Token) {
		return fault.New(fault.Argument, "domain %v cannot be its own parent", d.Token)
	}
	return nil
}

func (d *Domain) checkSelected() error {
	if count := max(d.Extent, uint64(len(d.Selected))); count > MaxSelected {
		return fault.New(fault.Limit, "%d selected coordinates pass the limit of %d; use an affine domain",
			count, MaxSelected)
	}
	if uint64(len(d.Selected)) != d.Extent {
		return fault.New(fault.Argument, "the extent is %d, but %d coordinates are selected", d.Extent, len(d.Selected))
	}
	for i, coordinate := range d.Selected {
		if slices.Contains(d.Selected[:i], coordinate) {
			return fault.New(fault.Argument, "coordinate %d is selected twice", coordinate)
		}
	}
	return nil
}

// Equal reports whether two domains have the same canonical encoding.
func (d *Domain) Equal(other *Domain) bool {
	if d.Token != other.Token || d.Parent != other.Parent || d.ParentCoordinate != other.ParentCoordinate ||
		d.Extent != other.Extent || (d.Selected == nil) != (other.Selected == nil) {
		return false
	}
	if d.Selected != nil {
		return slices.Equal(d.Selected, other.Selected)
	}
	return d.Begin == other.Begin && d.Step == other.Step
}

func (d *Domain) String() string {
	coordinates := fmt.Sprintf("%d coordinates from %d in steps of %d", d.Extent, d.Begin, d.Step)
	if d.Selected != nil {
		coordinates = fmt.Sprintf("coordinates %v", d.Selected)
	}
	if d.Dependent() {
		coordinates += fmt.Sprintf(", under coordinate %d of %v", d.ParentCoordinate, d.Parent)
	}
	return fmt.Sprintf("%v (%s)", d.Token, coordinates)
}
