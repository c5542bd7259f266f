package sim

import (
	"cmp"
	"math"

	"vqtc/core/node"
)

// Machine is a node.Machine that says what a test tells it to. The zero value has one CPU and
// more memory than any test needs.
type Machine struct {
	Node, Cgroup           uint64
	CPUs                   []int
	NodeBytes, CgroupBytes int
	// Failure, if set, is what measuring the memory gives.
	Failure error
}

var _ node.Machine = (*Machine)(nil)

// ID names the node.
func (m *Machine) ID() uint64 { return m.Node }

// CgroupID names the cgroup.
func (m *Machine) CgroupID() uint64 { return m.Cgroup }

// Affinity lists the CPUs.
func (m *Machine) Affinity() []int {
	if m.CPUs == nil {
		return []int{0}
	}
	return m.CPUs
}

// Available gives the memory as it is set now.
func (m *Machine) Available() (node.Memory, error) {
	return node.Memory{Node: cmp.Or(m.NodeBytes, 1<<40), Cgroup: cmp.Or(m.CgroupBytes, math.MaxInt)}, m.Failure
}
