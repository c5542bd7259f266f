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
	if count := len(p.list); p.dealt {
		for i := range min(count, len(offsets)) {
			offset := p.list[(first+i)%count].offset + (first+i)/count*p.rowBytes
			for rowBytes := p.rowBytes; i < len(offsets); i, offset = i+count, offset+rowBytes {
				offsets[i] = offset
			}
		}
		return
	}
	for _, piece := range p.list {
		rows := min(max(piece.rows-first, 0), len(offsets))
		for i := range rows {
			offsets[i] = piece.offset + (first+i)*p.rowBytes
		}
		first, offsets = max(first-piece.rows, 0), offsets[rows:]
	}
}
