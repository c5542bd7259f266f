// Package node describes the machine that a rank runs on: its identity, CPUs and memory.
package node

import (
	"hash/fnv"
	"io/fs"
	"math/bits"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// Machine is what admission and the defaults need to know about a node.
type Machine interface {
	// ID is equal for ranks on one node.
	ID() uint64
	// CgroupID is equal for ranks of one node whose tightest limit is the same cgroup.
	CgroupID() uint64
	// Affinity lists the CPUs that the process may use, in ascending order.
	Affinity() []int
	// Available measures the memory that could be allocated now.
	Available() (Memory, error)
}

// Memory is in bytes.
type Memory struct {
	Node int
	// Cgroup is the least headroom of the process's cgroup and its ancestors; MaxInt if none has
	// a limit.
	Cgroup int
}

// Local is the machine of this process.
var Local Machine = newLinux(os.DirFS("/"))

// maxCPUs is the most that Linux can be built for.
const maxCPUs = 8192

// linux reads /proc and /sys below root.
type linux struct {
	root fs.FS
	pid  int
	id   func() uint64
}

func newLinux(root fs.FS) *linux {
	return &linux{root: root, pid: os.Getpid(), id: sync.OnceValue(func() uint64 {
		// Containers on one node share its boot ID and its memory, but not its host name.
		name, err := fs.ReadFile(root, "proc/sys/kernel/random/boot_id")
		if err != nil {
			host, _ := os.Hostname()
			return hash(host)
		}
		return hash(string(name))
	})}
}

func hash(text string) uint64 {
	h := fnv.New64a()
	_, _ = h.Write([]byte(text))
	return h.Sum64()
}

func (m *linux) ID() uint64 { return m.id() }

// Affinity asks by process ID, since the calling thread may have a narrower mask of its own.
func (m *linux) Affinity() []int {
	mask := make(unix.CPUSetDynamic, maxCPUs/64)
	if unix.SchedGetaffinityDynamic(m.pid, mask) != nil {
		return []int{0}
	}
	var cpus []int
	for i, word := range mask {
		for ; word != 0; word &= word - 1 {
			cpus = append(cpus, 64*i+bits.TrailingZeros64(uint64(word)))
		}
	}
	return cpus
}
