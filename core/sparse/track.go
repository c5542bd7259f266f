package sparse

import (
	"cmp"
	"slices"
	"sort"
)

// track is some ascending coordinates of a label, and where they lie in an array.
type track struct {
	first, count int
	// coordinates is nil if they are consecutive.
	coordinates []int
	// The i-th lies at i*stride, or at ordinals[i]*stride if the array has them in another order.
	ordinals []int
	stride   int
}

// listed is the track of an array's axis that has those coordinates.
func listed(given []int) track {
	t := track{count: len(given), coordinates: given}
	if !slices.IsSorted(given) {
		t.coordinates, t.ordinals = slices.Clone(given), make([]int, len(given))
		slices.Sort(t.coordinates)
		for i := range t.ordinals {
			t.ordinals[i] = i
		}
		slices.SortFunc(t.ordinals, func(a, b int) int { return cmp.Compare(given[a], given[b]) })
	}
	if t.count > 0 {
		t.first = t.coordinates[0]
	}
	return t
}

func (t *track) at(i int) int {
	if t.coordinates == nil {
		return t.first + i
	}
	return t.coordinates[i]
}

// end is just past the last coordinate.
func (t *track) end() int {
	if t.count == 0 {
		return t.first
	}
	return t.at(t.count-1) + 1
}

// below counts the coordinates that are less than one.
func (t *track) below(coordinate int) int {
	if t.coordinates == nil {
		return min(max(coordinate-t.first, 0), t.count)
	}
	return sort.SearchInts(t.coordinates, coordinate)
}

func (t *track) offset(i int) int {
	if t.ordinals == nil {
		return i * t.stride
	}
	return t.ordinals[i] * t.stride
}

// find gives the offset of a coordinate, if the track has it.
func (t *track) find(coordinate int) (offset int, found bool) {
	i := t.below(coordinate)
	if i == t.count || t.at(i) != coordinate {
		return 0, false
	}
	return t.offset(i), true
}

// clip keeps the coordinates from low to high. It returns how many strides the array's origin moves.
func (t *track) clip(low, high int) (skipped int) {
	from, to := t.below(low), t.below(high)
	if t.count = max(to-from, 0); t.count == 0 {
		t.coordinates, t.ordinals = nil, nil
		return 0
	}
	if t.first = t.at(from); t.coordinates == nil {
		return from
	}
	if t.coordinates = t.coordinates[from:to]; t.ordinals == nil {
		return from
	}
	t.ordinals = t.ordinals[from:to]
	return 0
}

// scratch hands out tables, which last until it is cut back.
type scratch []int

func (s *scratch) take(count int) []int {
	*s = (*s)[:len(*s)+count]
	return (*s)[len(*s)-count:]
}

// meet narrows a set of coordinates to those that another track has too.
func (t *track) meet(other *track, s *scratch) {
	switch t.ordinals = nil; {
	case other.coordinates == nil:
		t.clip(other.first, other.end())
	case t.coordinates == nil:
		low, high := t.first, t.end()
		*t = track{first: other.first, count: other.count, coordinates: other.coordinates}
		t.clip(low, high)
	case !slices.Equal(t.coordinates, other.coordinates):
		common, j := s.take(min(t.count, other.count))[:0], 0
		for _, coordinate := range t.coordinates {
			for j < other.count && other.coordinates[j] < coordinate {
				j++
			}
			if j < other.count && other.coordinates[j] == coordinate {
				common = append(common, coordinate)
			}
		}
		*t = listed(common)
	}
}

// line is where an array has the coordinates of some set: at origin+i*step, or at origin+table[i].
type line struct {
	origin, step int
	table        []int
}

func (l *line) at(i int) int {
	if l.table == nil {
		return i * l.step
	}
	return l.table[i]
}

// project finds a set in a track that has all of it.
func (t *track) project(set *track, s *scratch) line {
	i := t.below(set.first)
	if t.ordinals == nil && (t.stride == 0 || t.at(i+set.count-1) == set.end()-1) {
		return line{origin: i * t.stride, step: t.stride}
	}
	table, even := s.take(set.count), true
	for j := range table {
		if t.coordinates == nil {
			i = set.at(j) - t.first
		}
		for t.at(i) < set.at(j) {
			i++
		}
		table[j] = t.offset(i)
		even = even && table[j]-table[0] == j*(table[min(j, 1)]-table[0])
	}
	if even {
		return line{origin: table[0], step: table[min(1, set.count-1)] - table[0]}
	}
	return line{table: table}
}
