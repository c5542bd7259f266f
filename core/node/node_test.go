package node

import (
	"math"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

func machineOf(files map[string]string) Machine {
	root := fstest.MapFS{"proc/meminfo": {Data: []byte("MemTotal: 9 kB\nMemAvailable:    4 kB\n")}}
	for name, text := range files {
		root[strings.Replace(name, "CG", "sys/fs/cgroup", 1)] = &fstest.MapFile{Data: []byte(text + "\n")}
	}
	return newLinux(root)
}

func TestAvailable(t *testing.T) {
	for name, c := range map[string]struct {
		files map[string]string
		want  int
	}{
		"no cgroups": {nil, math.MaxInt},
		"v2 without a limit": {map[string]string{
			"proc/self/cgroup": "0::/job", "CG/job/memory.max": "max", "CG/job/memory.current": "5",
		}, math.MaxInt},
		"v2 leaves out file cache but not shared memory": {map[string]string{
			"proc/self/cgroup": "0::/job", "CG/job/memory.max": "1000", "CG/job/memory.current": "900",
			"CG/job/memory.stat": "file 700\nshmem 200\ninactive_file 400\nactive_file 100",
		}, 600},
		"v2 ancestor is tighter": {map[string]string{
			"proc/self/cgroup": "0::/job/step/task", "CG/job/step/task/memory.max": "500",
			"CG/job/memory.max": "1000", "CG/job/memory.current": "800",
		}, 200},
		"v2 over its limit": {map[string]string{
			"proc/self/cgroup": "0::/", "CG/memory.max": "10", "CG/memory.current": "12",
		}, 0},
		"v1 without a limit": {map[string]string{
			"proc/self/cgroup": "4:memory:/", "CG/memory/memory.limit_in_bytes": "9223372036854771712",
		}, math.MaxInt},
		"v1 in a container": {map[string]string{
			"proc/self/cgroup":                "5:cpu:/other\n4:hugetlb,memory:/docker/abc\n0::/",
			"CG/memory/memory.limit_in_bytes": "1000", "CG/memory/memory.usage_in_bytes": "700",
			"CG/memory/memory.stat":                 "inactive_file 1\ntotal_inactive_file 200\ntotal_active_file 50",
			"CG/memory/other/memory.limit_in_bytes": "1",
		}, 550},
	} {
		got, err := machineOf(c.files).Available()
		if want := (Memory{Node: 4096, Cgroup: c.want}); err != nil || got != want {
			t.Errorf("%s: got %+v, %v; want %+v", name, got, err, want)
		}
	}
	if _, err := machineOf(map[string]string{"proc/meminfo": "MemTotal: 9 kB"}).Available(); err == nil {
		t.Error("a meminfo without MemAvailable was accepted")
	}
}

func TestCgroupIDFollowsTheTightestLimit(t *testing.T) {
	id := func(task, taskLimit string) uint64 {
		return machineOf(map[string]string{
			"proc/self/cgroup": "0::/job/" + task, "CG/job/memory.max": "1000",
			"CG/job/" + task + "/memory.max": taskLimit,
		}).CgroupID()
	}
	if id("a", "max") != id("b", "2000") {
		t.Error("tasks bound by their job's limit differ")
	}
	if id("a", "10") == id("b", "10") {
		t.Error("tasks bound by their own limits are equal")
	}
}

func TestIDFollowsTheBoot(t *testing.T) {
	id := func(boot string) uint64 {
		return machineOf(map[string]string{"proc/sys/kernel/random/boot_id": boot}).ID()
	}
	if a, again, b := id("a"), id("a"), id("b"); a != again || a == b {
		t.Errorf("IDs %x, %x, %x", a, again, b)
	}
}

func TestLocal(t *testing.T) {
	if cpus := Local.Affinity(); len(cpus) != runtime.NumCPU() || !slices.IsSorted(cpus) {
		t.Errorf("affinity %v on %d CPUs", cpus, runtime.NumCPU())
	}
	if memory, err := Local.Available(); err != nil || memory.Node <= 0 {
		t.Errorf("got %+v, %v", memory, err)
	}
}

func TestParseBytes(t *testing.T) {
	for text, want := range map[string]int{
		"2GiB": 2 << 30, "2 gb": 2e9, "512M": 512e6, "4e9": 4e9, "1.5E+3": 1500, " 1.5 KiB ": 1536, "1": 1,
		"9223372036854775807": math.MaxInt,
	} {
		if got, err := ParseBytes(text); err != nil || got != want {
			t.Errorf("%q: got %d, %v; want %d", text, got, err, want)
		}
	}
	for _, text := range []string{
		"", "lots", "0", "0.2", "-1", "-4e9", "NaN", "inf", "1e19", "1e999", "8EiB", "1,5GB", "2 GiB each",
	} {
		if got, err := ParseBytes(text); err == nil || !strings.Contains(err.Error(), `"2GiB"`) {
			t.Errorf("%q: got %d, %v", text, got, err)
		}
	}
}
