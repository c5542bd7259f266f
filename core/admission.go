package core

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"math"

	lru "github.com/hashicorp/golang-lru/v2/simplelru"

	"vqtc/core/fault"
	"vqtc/core/node"
	"vqtc/core/plan"
	"vqtc/core/wire"
)

// maxProviderBytes keeps a census within 64 bits.
const maxProviderBytes = 1 << 60

func checkProviderBytes(bytes int) error {
	if bytes < 0 || bytes > maxProviderBytes {
		return fault.New(fault.Argument, "provider_bytes must be from 0 to 2^60, but is %d", bytes)
	}
	return nil
}

func candidates(op Operation, rank, providerBytes int) ([]plan.Schedule, error) {
	problem, err := plan.NewProblem(op)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(problem.CheckRank(rank), checkProviderBytes(providerBytes)); err != nil {
		return nil, err
	}
	return problem.Candidates(), nil
}

// RequiredBytes is the smallest cap with which a rank is admitted.
func RequiredBytes(op Operation, rank, providerBytes int) (int, error) {
	schedules, err := candidates(op, rank, providerBytes)
	if err != nil {
		return 0, err
	}
	return schedules[len(schedules)-1].Bytes(rank, 1) + providerBytes, nil
}

// PreferredBytes is the cap with which a rank runs at full speed on that many threads.
func PreferredBytes(op Operation, rank, providerBytes, threads int) (int, error) {
	schedules, err := candidates(op, rank, providerBytes)
	if err != nil {
		return 0, err
	}
	if threads < 1 {
		return 0, fault.New(fault.Argument, "threads must be at least 1, but is %d", threads)
	}
	return max(schedules[0].Bytes(rank, threads), schedules[len(schedules)-1].Bytes(rank, 1)) + providerBytes, nil
}

// option is a candidate schedule with its needs on one thread a rank.
type option struct {
	schedule plan.Schedule
	bytes    int         // on this rank
	together node.Memory // on the ranks that share its memory
}

// admission is what a context knows of a problem before any cap or memory reading comes in.
type admission struct {
	options  []option // the leanest last
	most     node.Memory
	manifest wire.Manifest
}

type admissionCache = *lru.LRU[string, *admission]

const cachedAdmissions = 64

func (c *Context) admissionOf(problem *plan.Problem) *admission {
	if c.admissions == nil {
		c.admissions, _ = lru.NewLRU[string, *admission](cachedAdmissions, nil) // fails only for size 0
	}
	key := string(problem.Manifest)
	if known, ok := c.admissions.Get(key); ok {
		return known
	}
	a, digest := &admission{}, fnv.New64a()
	for _, s := range problem.Candidates() {
		total := func(ranks []int) (bytes int) {
			for _, rank := range ranks {
				bytes = min(bytes+s.Bytes(rank, 1), math.MaxInt/2)
			}
			return bytes
		}
		o := option{s, s.Bytes(c.group.Rank(), 1), node.Memory{Node: total(c.onNode), Cgroup: total(c.inCgroup)}}
		a.options = append(a.options, o)
		a.most = node.Memory{Node: max(a.most.Node, o.together.Node), Cgroup: max(a.most.Cgroup, o.together.Cgroup)}
		_, _ = digest.Write(s.Key())
	}
	// A vote's bits mean the same on every rank only if all have listed the same candidates.
	a.manifest = wire.Manifest(key).Int("the planner's list of schedules", int(digest.Sum64()))
	c.admissions.Add(key, a)
	return a
}

// choices has a bit for each option that fits the cap and, with its neighbours, the node.
func (c *Context) choices(a *admission, limit, providerBytes int) (uint64, error) {
	leanest := a.options[len(a.options)-1]
	if err := checkCap(leanest.bytes+providerBytes, limit); err != nil {
		return 0, err
	}
	available, err := c.availableFor(a.most)
	switch {
	case err != nil:
		return 0, err
	case leanest.together.Node > available.Node:
		return 0, crowded("node", c.onNode, leanest.together.Node, available.Node)
	case leanest.together.Cgroup > available.Cgroup:
		return 0, crowded("cgroup", c.inCgroup, leanest.together.Cgroup, available.Cgroup)
	}
	var choices uint64
	for i, o := range a.options {
		if o.bytes+providerBytes <= limit && c.spare(o) >= 0 {
			choices |= 1 << i
		}
	}
	return choices, nil
}

// spare is this rank's share of the memory that an option leaves on its node.
func (c *Context) spare(o option) int {
	share := func(left int, ranks []int) int { return min(left, left/len(ranks)) }
	return min(share(c.available.Node-o.together.Node, c.onNode), share(c.available.Cgroup-o.together.Cgroup, c.inCgroup))
}

func checkCap(required, limit int) error {
	if required <= limit {
		return nil
	}
	return refusal(fmt.Sprintf("needs at least %d bytes but its cap is %d; raise the cap", required, limit), required, limit)
}

func crowded(scope string, ranks []int, required, available int) error {
	return refusal(fmt.Sprintf("its %s has %d bytes available, but the ranks there (%s) need at least %d; free memory or use more nodes",
		scope, available, fault.Ranges(ranks), required), required, available)
}

func refusal(text string, required, limit int) error {
	err := fault.New(fault.Admission, "%s", text)
	err.RequiredBytes, err.Cap = required, limit
	return err
}
