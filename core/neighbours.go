package core

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"

	"vqtc/core/fault"
	"vqtc/core/ints"
	"vqtc/core/kernel"
	"vqtc/core/node"
)

// neighbourhood is the ranks that share this one's memory, this one included.
type neighbourhood struct {
	onNode, inCgroup []int
	// available is the latest reading, which a need far below it does not repeat.
	available node.Memory
}

// A rank's record is its node's ID, its cgroup's ID and a bitmap of its CPUs.
const (
	nodeEnd     = 8
	cgroupEnd   = 16
	recordBytes = cgroupEnd + 128
)

// alone assumes some memory, which spares a serial context a reading until an operation needs much.
var alone = neighbourhood{onNode: []int{0}, inCgroup: []int{0}, available: node.Memory{Node: 1 << 30, Cgroup: 1 << 30}}

// meetNeighbours finds the ranks on this node, and this rank's share of their CPUs.
func (c *Context) meetNeighbours() error {
	machine := c.options.Machine
	if c.group.Size() == 1 {
		c.neighbourhood = alone
		if c.options.Threads == 0 {
			c.options.Threads = min(len(machine.Affinity()), kernel.MaxThreads)
		}
		return nil
	}

	cpus := machine.Affinity()
	mine := make([]byte, recordBytes)
	binary.BigEndian.PutUint64(mine, machine.ID())
	binary.BigEndian.PutUint64(mine[nodeEnd:], machine.CgroupID())
	for _, cpu := range cpus {
		mine[cgroupEnd+cpu/8%(recordBytes-cgroupEnd)] |= 1 << (cpu % 8)
	}
	all, err := c.group.Gather("creation", mine)
	if err != nil {
		return err
	}
	sharing := 0
	for rank, theirs := range slices.Collect(slices.Chunk(all, recordBytes)) {
		if !bytes.Equal(mine[:nodeEnd], theirs[:nodeEnd]) {
			continue
		}
		c.onNode = append(c.onNode, rank)
		if bytes.Equal(mine[:cgroupEnd], theirs[:cgroupEnd]) {
			c.inCgroup = append(c.inCgroup, rank)
		}
		for i := cgroupEnd; i < recordBytes; i++ {
			if mine[i]&theirs[i] != 0 {
				sharing++
				break
			}
		}
	}
	if c.options.Threads == 0 {
		c.options.Threads = min(max(len(cpus)/max(sharing, 1), 1), kernel.MaxThreads)
	}
	return nil
}

// availableFor returns the memory that is available now, or was lately if the need is slight.
func (c *Context) availableFor(need node.Memory) (node.Memory, error) {
	const slight = 32
	if need.Node > c.available.Node/slight || need.Cgroup > c.available.Cgroup/slight {
		available, err := c.options.Machine.Available()
		if err != nil {
			return available, fault.New(fault.Unsupported, "cannot read the node's available memory: %v", err)
		}
		c.available = available
	}
	return c.available, nil
}

// sum adds up some bytes of each rank on the node, and of each in the cgroup.
func (n *neighbourhood) sum(bytesOf func(rank int) int) (total node.Memory) {
	for _, rank := range n.onNode {
		bytes := bytesOf(rank)
		_, shares := slices.BinarySearch(n.inCgroup, rank)
		total = plus(total, node.Memory{Node: bytes, Cgroup: bytes * ints.Bit(shares)})
	}
	return total
}

// plus saturates far above any memory.
func plus(a, b node.Memory) node.Memory {
	return node.Memory{Node: min(a.Node+b.Node, math.MaxInt/4), Cgroup: min(a.Cgroup+b.Cgroup, math.MaxInt/4)}
}
