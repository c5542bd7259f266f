package core

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"math"
	"math/bits"

	lru "github.com/hashicorp/golang-lru/v2/simplelru"

	"vqtc/core/fault"
	"vqtc/core/ints"
	"vqtc/core/node"
	"vqtc/core/plan"
)

// maxHeldBytes keeps a census within 64 bits.
const maxHeldBytes = 1 << 60

func checkHeldBytes(bytes int) error {
	if bytes < 0 || bytes > maxHeldBytes {
		return fault.New(fault.Argument, "provider_bytes and held_bytes must be from 0 to 2^60, but is %d", bytes)
	}
	return nil
}

func candidates(op Operation, rank, providerBytes int) ([]plan.Schedule, error) {
	rows, err := plan.NewRows(op)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(rows.Problem.CheckRank(rank), checkHeldBytes(providerBytes)); err != nil {
		return nil, err
	}
	return rows.Problem.Candidates(), nil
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
	if err := checkThreads(threads); err != nil {
		return 0, err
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
	options []option // the leanest last
	// Of the ranks that share memory: the most that an option needs, and their parts of the output.
	most, outputs node.Memory
	// digest goes into the manifest, since a vote's bits mean the same on every rank only if all
	// have listed the same candidates.
	digest int
}

// cacheSize bounds each of a context's caches.
const cacheSize = 64

// cached returns what a cache has under a key, and makes it first if need be.
func cached[K comparable, V any](cache **lru.LRU[K, V], key K, build func() (V, error)) (V, error) {
	if *cache == nil {
		*cache, _ = lru.NewLRU[K, V](cacheSize, nil) // fails only for size 0
	}
	if known, ok := (*cache).Get(key); ok {
		return known, nil
	}
	value, err := build()
	if err == nil {
		(*cache).Add(key, value)
	}
	return value, err
}

func (c *neighbourhood) newAdmission(me int, candidates []plan.Schedule) *admission {
	a, digest := &admission{}, fnv.New64a()
	for _, s := range candidates {
		o := option{s, s.Bytes(me, 1), c.sum(func(rank int) int { return s.Bytes(rank, 1) })}
		a.options = append(a.options, o)
		a.most = node.Memory{Node: max(a.most.Node, o.together.Node), Cgroup: max(a.most.Cgroup, o.together.Cgroup)}
		_, _ = digest.Write(s.Key())
	}
	a.digest = int(digest.Sum64())
	a.outputs = c.sum(func(rank int) int {
		part := candidates[0].Part(rank)
		return part.Width(part.Own[plan.Out], plan.Out) * part.DType().Bytes() * ints.Bit(part.Tensors[plan.Out].Holds(rank))
	})
	return a
}

// needs are what a rank must fit beside a schedule, and within what.
type needs struct {
	limit int
	held  int
	// fresh is what the ranks that share memory have yet to allocate beside the schedule.
	fresh node.Memory
}

// within lowers a call's own limit to the context's.
func (c *Context) within(own int) int {
	return min(own, cmp.Or(c.options.MemoryLimit, math.MaxInt))
}

// choices has a bit for each option that fits the cap and, with its neighbours, the node.
func (c *Context) choices(a *admission, n needs) (uint64, error) {
	leanest := &a.options[len(a.options)-1]
	if err := checkCap(leanest.bytes+n.held, n.limit); err != nil {
		return 0, err
	}
	available, err := c.availableFor(plus(a.most, n.fresh))
	switch least := plus(leanest.together, n.fresh); {
	case err != nil:
		return 0, err
	case least.Node > available.Node:
		return 0, crowded("node", c.onNode, least.Node, available.Node)
	case least.Cgroup > available.Cgroup:
		return 0, crowded("cgroup", c.inCgroup, least.Cgroup, available.Cgroup)
	}
	var choices uint64
	for i := range a.options {
		if o := &a.options[i]; o.bytes+n.held <= n.limit && c.fits(plus(o.together, n.fresh)) {
			choices |= 1 << i
		}
	}
	return choices, nil
}

// chosen is the fastest of the agreed options, and the most that this rank may hold while running it.
func (c *Context) chosen(a *admission, choices uint64, n needs) (schedule *plan.Schedule, limit int) {
	o := &a.options[bits.TrailingZeros64(choices)]
	return &o.schedule, min(n.limit, o.bytes+n.held+min(c.spare(o, n), math.MaxInt/4))
}

func (c *Context) fits(need node.Memory) bool {
	return need.Node <= c.available.Node && need.Cgroup <= c.available.Cgroup
}

// spare is this rank's share of the memory that an option leaves on its node.
func (c *Context) spare(o *option, n needs) int {
	taken := plus(o.together, n.fresh)
	share := func(left int, ranks []int) int {
		if left <= 0 || len(ranks) == 1 {
			return left
		}
		return left / len(ranks)
	}
	return min(share(c.available.Node-taken.Node, c.onNode), share(c.available.Cgroup-taken.Cgroup, c.inCgroup))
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
