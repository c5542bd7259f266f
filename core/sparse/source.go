package sparse

import (
	"math/bits"
	"slices"
	"sort"
)

// source is the strips of an operand that a rank's cells need, wherever their pieces lie.
type source struct {
	pieces []piece // by key
	ks     []int   // each piece's cells along the summed labels
	strips []int   // ascending
	starts []int32 // of each strip's pieces, then their number
	// bitmaps has that many words for each strip, with a bit for each of its ks, unless most would be zero.
	bitmaps []uint64
	words   int
	density float64 // of the strips among all that could be
}

func (s *source) index(depth int) {
	sortBy(s.pieces, func(p *piece) int { return p.key })
	s.ks = make([]int, len(s.pieces))
	for i, p := range s.pieces {
		if s.ks[i] = p.key % depth; i == 0 || p.key/depth != s.strips[len(s.strips)-1] {
			s.strips, s.starts = append(s.strips, p.key/depth), append(s.starts, int32(i))
		}
	}
	if s.starts = append(s.starts, int32(len(s.pieces))); len(s.strips) > 1 {
		s.density = float64(len(s.strips)-1) / float64(s.strips[len(s.strips)-1]-s.strips[0])
	}
}

func (s *source) mapOut(words int) {
	s.bitmaps, s.words = make([]uint64, words*len(s.strips)), words
	for strip := range s.strips {
		for _, k := range s.ks[s.starts[strip]:s.starts[strip+1]] {
			s.bitmaps[strip*words+k/64] |= 1 << (k % 64)
		}
	}
}

func (s *source) bitmap(strip int32) []uint64 { return s.bitmaps[int(strip)*s.words:][:s.words] }

// find looks first at where a strip would be if they were evenly spaced.
func (s *source) find(strip int) int32 {
	if last := len(s.strips) - 1; last > 0 {
		if guess := int(float64(strip-s.strips[0])*s.density + 0.5); guess >= 0 && guess <= last && s.strips[guess] == strip {
			return int32(guess)
		}
	}
	if place, found := slices.BinarySearch(s.strips, strip); found {
		return int32(place)
	}
	return -1
}

// termsOf lists a cell's terms by ascending k.
func (s *stage) termsOf(c *cell, terms []pair) []pair {
	terms = terms[:0]
	if c.strips[right] < 0 || c.strips[left] < 0 && !s.alone() {
		return terms
	}
	a, b := &s.sources[left], &s.sources[right]
	j, jEnd := b.starts[c.strips[right]], b.starts[c.strips[right]+1]
	if s.alone() {
		for ; j < jEnd; j++ {
			terms = append(terms, pair{-1, j})
		}
		return terms
	}
	i, iEnd := a.starts[c.strips[left]], a.starts[c.strips[left]+1]
	if a.words > 0 {
		theirs := b.bitmap(c.strips[right])
		for word, x := range a.bitmap(c.strips[left]) {
			y := theirs[word]
			for both := x & y; both != 0; both &= both - 1 {
				below := both&-both - 1
				terms = append(terms, pair{i + int32(bits.OnesCount64(x&below)), j + int32(bits.OnesCount64(y&below))})
			}
			i, j = i+int32(bits.OnesCount64(x)), j+int32(bits.OnesCount64(y))
		}
		return terms
	}
	const lopsided = 16
	searches := (iEnd-i)/lopsided > jEnd-j || (jEnd-j)/lopsided > iEnd-i
	for as, bs := a.ks[:iEnd], b.ks[:jEnd]; i < iEnd && j < jEnd; {
		switch difference := as[i] - bs[j]; {
		case difference == 0:
			terms, i, j = append(terms, pair{i, j}), i+1, j+1
		case !searches: // without a branch, which would be mispredicted half the time
			behind := int32(difference >> 63)
			i, j = i-behind, j+1+behind
		case difference < 0:
			i += int32(sort.SearchInts(as[i:], bs[j]))
		default:
			j += int32(sort.SearchInts(bs[j:], as[i]))
		}
	}
	return terms
}
