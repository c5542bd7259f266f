package node

import (
	"fmt"
	"io/fs"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"vqtc/core/fault"
)

// hierarchy names the files of one version of the memory controller.
type hierarchy struct {
	controller   string // as /proc/self/cgroup lists it
	mount        string
	limit, usage string
	cache        []string // the fields of memory.stat that the kernel can reclaim
}

var hierarchies = []hierarchy{
	{"", "sys/fs/cgroup", "memory.max", "memory.current", []string{"inactive_file", "active_file"}},
	{
		"memory", "sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes",
		[]string{"total_inactive_file", "total_active_file"},
	},
}

// unlimited is where limits stop being real: version 1 spells "none" as MaxInt less a page.
const unlimited = 1 << 62

func (m *linux) Available() (Memory, error) {
	kibibytes, ok := field(m.text("proc/meminfo"), "MemAvailable:")
	if !ok {
		return Memory{}, fault.New(fault.Unsupported,
			"cannot read MemAvailable from /proc/meminfo; mount /proc")
	}
	headroom, _ := m.tightestCgroup()
	return Memory{Node: kibibytes * 1024, Cgroup: headroom}, nil
}

func (m *linux) CgroupID() uint64 {
	_, directory := m.tightestCgroup()
	// Each container sees its own cgroup at the same path, so the inode tells them apart.
	if info, err := fs.Stat(m.root, directory); err == nil {
		if stat, ok := info.Sys().(*syscall.Stat_t); ok {
			return hash(fmt.Sprint(stat.Dev, stat.Ino))
		}
	}
	return hash(directory)
}

// tightestCgroup returns MaxInt and "" if no cgroup limits the process.
func (m *linux) tightestCgroup() (headroom int, directory string) {
	headroom = math.MaxInt
	for line := range strings.Lines(m.text("proc/self/cgroup")) {
		_, line, _ = strings.Cut(strings.TrimSpace(line), ":")
		controllers, group, _ := strings.Cut(line, ":")
		for _, h := range hierarchies {
			if !slices.Contains(strings.Split(controllers, ","), h.controller) {
				continue
			}
			// A container may be told a path of which only the top is mounted.
			for at := path.Clean("/" + group); ; at = path.Dir(at) {
				candidate := path.Join(h.mount, at)
				if room := m.headroom(h, candidate); room < headroom {
					headroom, directory = room, candidate
				}
				if at == "/" {
					break
				}
			}
		}
	}
	return headroom, directory
}

func (m *linux) headroom(h hierarchy, directory string) int {
	limit, err := strconv.Atoi(m.text(path.Join(directory, h.limit)))
	if err != nil || limit >= unlimited {
		return math.MaxInt
	}
	used, _ := strconv.Atoi(m.text(path.Join(directory, h.usage)))
	stat := m.text(path.Join(directory, "memory.stat"))
	for _, name := range h.cache {
		cache, _ := field(stat, name)
		used -= cache
	}
	return max(0, limit-max(0, used))
}

// text is empty for a file that cannot be read.
func (m *linux) text(name string) string {
	data, _ := fs.ReadFile(m.root, name)
	return strings.TrimSpace(string(data))
}

// field finds the number on the line that starts with the word name.
func field(table, name string) (int, bool) {
	for line := range strings.Lines(table) {
		if rest, ok := strings.CutPrefix(line, name+" "); ok {
			number, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
			value, err := strconv.Atoi(number)
			return value, err == nil
		}
	}
	return 0, false
}
