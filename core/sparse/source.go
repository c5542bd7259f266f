package sparse

import (
	"math/bits"
	"sort"
)

// source is the strips of an operand that a rank's cells need, wherever their pieces lie.
type source struct {
	pieces []piece // by key
	strips groups[piece]
	ks     []int // each piece's cells along the summed labels
	// bitmaps has that many words for each strip, with a bit for each of its ks, unless most would be zero.
	bitmaps []uint64
	words   int
}

func newSource(a *Allowance, pieces []piece, depth int) source {
	sortBy(a, pieces, func(p *piece) int { return p.key })
	s := source{pieces: pieces, strips: grouped(a, pieces, func(p *piece) int { return p.key / depth }), ks: table[int](a, len(pieces))}
	for i, p := range pieces {
		s.ks[i] = p.key % depth
	}
	return s
}

func (s *source) mapOut(a *Allowance, words int) {
	s.bitmaps, s.words = table[uint64](a, words*len(s.strips.keys)), words
	for strip := range s.strips.keys {
		for _, k := range s.ks[s.strips.starts[strip]:s.strips.starts[strip+1]] {
			s.bitmaps[strip*words+k/64] |= 1 << (k % 64)
		}
	}
}

func (s *source) bitmap(strip int32) []uint64 { return s.bitmaps[int(strip)*s.words:][:s.words] }

// termsOf lists a cell's terms by ascending k.
func (s *stage) termsOf(c *cell, terms []pair) []pair {
	terms = terms[:0]
	if c.strips[right] < 0 || c.strips[left] < 0 && !s.alone() {
		return terms
	}
	a, b := &s.sources[left], &s.sources[right]
	j, jEnd := b.strips.starts[c.strips[right]], b.strips.starts[c.strips[right]+1]
	if s.alone() {
		for ; j < jEnd; j++ {
			terms = append(terms, pair{-1, j})
		}
		return terms
	}
	i, iEnd := a.strips.starts[c.strips[left]], a.strips.starts[c.strips[left]+1]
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
