package core

import (
	"encoding/binary"
	"math"
	"slices"

	"vqtc/core/fault"
	"vqtc/core/ints"
	"vqtc/core/kernel"
	"vqtc/core/node"
	"vqtc/core/record"
)

// neighbourhood is the ranks that share this one's memory, this one included.
type neighbourhood struct {
	onNode, inCgroup []int
	crowded          bool
	// available is the latest reading, which a need far below it does not repeat.
	available node.Memory
}

// card is what a rank tells the others when a context is made.
type card struct {
	Node, Cgroup uint64
	CPUs         [16]uint64 // a bitmap
	Wish         record.Wish
	Device       bool
}

func (c *card) sharesCPUs(other *card) bool {
	for i, word := range c.CPUs {
		if word&other.CPUs[i] != 0 {
			return true
		}
	}
	return false
}

// alone assumes some memory, which spares a serial context a reading until an operation needs much.
var alone = neighbourhood{onNode: []int{0}, inCgroup: []int{0}, available: node.Memory{Node: 1 << 30, Cgroup: 1 << 30}}

// meetNeighbours finds the ranks on this node, this rank's share of their CPUs, and what rank 0
// wants recorded.
func (c *Context) meetNeighbours() error {
	machine := c.options.Machine
	cpus, mine := machine.Affinity(), card{Node: machine.ID(), Wish: c.journal.Own, Device: c.choice != nil}
	cards, sharing := []card{mine}, 0
	if c.neighbourhood = alone; c.group.Size() > 1 {
		mine.Cgroup = machine.CgroupID()
		for _, cpu := range cpus {
			mine.CPUs[cpu/64%len(mine.CPUs)] |= 1 << (cpu % 64)
		}
		encoded, _ := binary.Append(nil, binary.BigEndian, mine) // fails only for types of no fixed size
		all, err := c.group.Gather("creation", encoded)
		if err != nil {
			return err
		}
		cards, c.neighbourhood = make([]card, c.group.Size()), neighbourhood{}
		_, _ = binary.Decode(all, binary.BigEndian, cards)
		sharing = c.addNeighbours(&mine, cards)
	}
	if c.options.Threads == 0 {
		c.options.Threads = min(max(len(cpus)/max(sharing, 1), 1), kernel.MaxThreads)
	}
	c.crowded = sharing > len(cpus)
	c.journal.Follow(c.recorder, record.Seat{Rank: c.group.Rank(), Ranks: c.group.Size(), Node: mine.Node}, cards[0].Wish)
	c.group.Journal = c.journal
	return c.openDevice(cards)
}

// addNeighbours returns the number of ranks that may run on this one's CPUs.
func (n *neighbourhood) addNeighbours(mine *card, cards []card) (sharing int) {
	for rank := range cards {
		if theirs := &cards[rank]; theirs.Node == mine.Node {
			if n.onNode = append(n.onNode, rank); theirs.Cgroup == mine.Cgroup {
				n.inCgroup = append(n.inCgroup, rank)
			}
			sharing += ints.Bit(mine.sharesCPUs(theirs))
		}
	}
	return sharing
}

// Crowded reports whether more ranks may run on this one's CPUs than there are CPUs.
func (c *Context) Crowded() bool { return c.crowded }

// AvailableBytes is this rank's share of the memory that its node and cgroup have available now.
func (c *Context) AvailableBytes() (int, error) {
	available, err := c.availableFor(node.Memory{Node: math.MaxInt})
	return min(available.Node/len(c.onNode), available.Cgroup/len(c.inCgroup)), err
}

// availableFor returns the memory that is available now, or was lately if the need is slight.
func (c *Context) availableFor(need node.Memory) (node.Memory, error) {
	const slight = 32
	if need.Node > c.available.Node/slight || need.Cgroup > c.available.Cgroup/slight {
		available, err := c.options.Machine.Available()
		if err != nil {
			return available, fault.From(err, fault.Unsupported)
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
