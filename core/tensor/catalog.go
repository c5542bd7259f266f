package tensor

import (
	"cmp"
	"slices"

	"vqtc/core/fault"
)

// A catalog's bounds. A dependent domain counts as one token for each parent coordinate.
const (
	MaxTokens  = 32 // domains, sources, metrics and frames
	MaxTensors = 8
)

// Catalog gives each ID one revision and one meaning. The zero value is empty, and a copy is
// independent of its original.
type Catalog struct {
	tokens                  [MaxTokens]entry
	tensors                 [MaxTensors]*Descriptor
	tokenCount, tensorCount int
}

type entry struct {
	kind   Kind
	token  Token
	domain *Domain // nil for other kinds, and for a domain that is known only as a parent
}

// Add checks d against what is known and returns its tensor's index, which counts up from 0.
// The catalog keeps d, which must not change. After an error the catalog may hold part of d.
func (c *Catalog) Add(d *Descriptor) (index int, err error) {
	if err := d.checkFields(); err != nil {
		return 0, err
	}
	index, known := c.Find(d.Tensor)
	if known {
		if part := c.tensors[index].differingPart(d); part != "" {
			return 0, fault.New(fault.Conflict,
				"tensor %v is already known with another %s; give the new tensor a serial of its own", d.Tensor, part)
		}
	} else if index == MaxTensors {
		return 0, fault.New(fault.Limit, "the limit of %d tensors is reached; use another registry", MaxTensors)
	}
	if err := c.addTokens(d); err != nil {
		return 0, err
	}
	if !known {
		c.tensors[index] = d
		c.tensorCount++
	}
	return index, nil
}

// Find returns the index of the tensor with that ID, or else the next free index.
func (c *Catalog) Find(tensor Token) (index int, known bool) {
	for index, d := range c.tensors[:c.tensorCount] {
		if d.Tensor.SameID(tensor) {
			return index, true
		}
	}
	return c.tensorCount, false
}

// Token returns the token of the tensor at that index.
func (c *Catalog) Token(index int) Token { return c.tensors[index].Tensor }

// differingPart compares domains by token alone: their coordinates are the entries' business.
func (d *Descriptor) differingPart(other *Descriptor) string {
	switch {
	case d.Tensor != other.Tensor:
		return "structure revision"
	case d.Source != other.Source:
		return "source"
	case d.Metric != other.Metric:
		return "metric"
	case d.Frame != other.Frame:
		return "frame"
	case d.DType != other.DType:
		return "dtype"
	case !slices.EqualFunc(d.Domains, other.Domains, func(a, b Domain) bool { return a.Token == b.Token }):
		return "list of domains"
	}
	return ""
}

func (c *Catalog) addTokens(d *Descriptor) error {
	err := cmp.Or(c.add(entry{kind: KindSource, token: d.Source}),
		c.add(entry{kind: KindMetric, token: d.Metric}),
		c.add(entry{kind: KindFrame, token: d.Frame}))
	for axis := 0; err == nil && axis < len(d.Domains); axis++ {
		domain := &d.Domains[axis]
		err = c.add(entry{KindDomain, domain.Token, domain})
		if err == nil && domain.Dependent() {
			err = c.add(entry{kind: KindDomain, token: domain.Parent})
		}
	}
	return cmp.Or(err, c.checkParents())
}

func (c *Catalog) add(added entry) error {
	for i := range c.tokenCount {
		known := &c.tokens[i]
		if known.kind != added.kind || !known.token.SameID(added.token) {
			continue
		}
		switch {
		case known.token != added.token:
			return fault.New(fault.Conflict, "%v %v is already known at revision %d; an ID has one revision at a time",
				added.kind, added.token, known.token.Revision)
		case added.domain == nil:
			return nil
		case known.domain == nil:
			known.domain = added.domain
			return nil
		case known.domain.Equal(added.domain):
			return nil
		case known.domain.Parent != added.domain.Parent || known.domain.ParentCoordinate == added.domain.ParentCoordinate:
			return fault.New(fault.Conflict, "domain %v is already known as %v; give the new domain a serial of its own",
				added.domain, known.domain)
		}
	}
	if c.tokenCount == MaxTokens {
		return fault.New(fault.Limit, "the limit of %d tokens is reached; use another registry", MaxTokens)
	}
	c.tokens[c.tokenCount] = added
	c.tokenCount++
	return nil
}

// checkParents checks each dependent domain against its parent, where that is known.
func (c *Catalog) checkParents() error {
	for i := range c.tokenCount {
		child := c.tokens[i].domain
		if child == nil || !child.Dependent() {
			continue
		}
		for _, parent := range c.tokens[:c.tokenCount] {
			if parent.domain == nil || parent.token != child.Parent {
				continue
			}
			if parent.domain.Dependent() {
				return fault.New(fault.Limit, "domain %v depends on %v, which has a parent too; the limit is one level",
					child.Token, child.Parent)
			}
			if _, ok := parent.domain.Ordinal(child.ParentCoordinate); !ok {
				return fault.New(fault.Conflict, "domain %v depends on coordinate %d, which its parent %v lacks",
					child.Token, child.ParentCoordinate, parent.domain)
			}
		}
	}
	return nil
}
