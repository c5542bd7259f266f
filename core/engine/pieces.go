package engine

// pieces addresses the rows of a panel that came from several ranks, so that they need not be
// copied into order.
type pieces struct {
	list     []piece
	rowBytes int
	// dealt says that the pieces take turns row by row. Otherwise they follow each other.
	dealt bool
}

type piece struct{ offset, rows int }

// Fill implements kernel.Depth.
func (p *pieces) Fill(first int, offsets []int) {
	index, row := 0, first
	if p.dealt {
		index, row = first%len(p.list), first/len(p.list)
	}
	for i := range offsets {
		for !p.dealt && row >= p.list[index].rows {
			index, row = index+1, row-p.list[index].rows
		}
		offsets[i] = p.list[index].offset + row*p.rowBytes
		if !p.dealt {
			row++
		} else if index++; index == len(p.list) {
			index, row = 0, row+1
		}
	}
}
